# The best on validation data of a few settings tried.
MAX_ITEM_LIST_LENGTH: 8
epochs: 12
learning_rate: 0.01
decay_share: 0.5
dropout_prob: 0.5
user_dropout_prob: 0.3
embedding_decay: 0.5
