# Beauty's settings, not searched on this dataset.
MAX_ITEM_LIST_LENGTH: 4
epochs: 4
decay_share: 0.5
dropout_prob: 0.3
user_dropout_prob: 0.0
embedding_decay: 2.0
