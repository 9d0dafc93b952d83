# The items with most rows in the newest tenth of the log. The other simple rules inherit these keys.
epochs: 1                    # a rule counts when it is built, and does not train
train_neg_sample_args: ~
