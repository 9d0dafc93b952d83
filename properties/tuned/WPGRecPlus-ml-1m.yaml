# Scaled up from the best on validation data of a few shorter runs.
epochs: 6
train_batch_size: 1024
embedding_size: 192
feed_forward_ratio: 4
dropout_prob: 0.2
user_dropout_prob: 0.05
label_smoothing: 0.0
embedding_decay: 0.1
weight_average: 0.99
