# The best on validation data of a few settings tried.
epochs: 16
train_batch_size: 512
embedding_size: 128
feed_forward_ratio: 2
dropout_prob: 0.6
user_dropout_prob: 0.4
label_smoothing: 0.1
embedding_decay: 0.3
weight_average: 0.98
