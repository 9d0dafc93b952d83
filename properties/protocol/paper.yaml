# For WPGRec: the training settings of its paper, in place of our tuned ones.
learner: adamw
learning_rate: 0.005
weight_decay: 1.0e-4
train_batch_size: 128
epochs: 300
stopping_step: 10
MAX_ITEM_LIST_LENGTH: 200    # as in the authors' code

# The paper has no schedule, no average of the weights, and one weight decay for all.
decay_share: 0.0
weight_average: 0.0
embedding_decay: ~

# It gives no dropout, so this is our default.
dropout_prob: 0.3
user_dropout_prob: ~
