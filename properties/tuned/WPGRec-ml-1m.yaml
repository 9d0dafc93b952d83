# A dense log needs little dropout and affords large batches. Set by rule of thumb, not searched.
dropout_prob: 0.1
train_batch_size: 2048
graph_refresh_steps: 32
