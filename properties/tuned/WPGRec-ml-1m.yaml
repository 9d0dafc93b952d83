# The best on validation data of a few settings tried, with one more epoch.
MAX_ITEM_LIST_LENGTH: 8
epochs: 4
learning_rate: 0.02
decay_share: 0.5
dropout_prob: 0.05
user_dropout_prob: 0.0
embedding_decay: 0.05
graph_refresh_steps: 32
