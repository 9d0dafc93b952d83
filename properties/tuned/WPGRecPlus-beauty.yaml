# The best on validation data of a few settings tried.
epochs: 12
train_batch_size: 1024
embedding_size: 256
feed_forward_ratio: 1
dropout_prob: 0.7
user_dropout_prob: 0.6
label_smoothing: 0.25
embedding_decay: 0.3
weight_average: 0.98
