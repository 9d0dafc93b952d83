# For a log of orders that `prepare` has named shop. See docs/shop.md.
title: A shop's next orders
datasets: [shop]
seeds: [42]
config_files: time
tune: 2
models:
  - {model: WPGRecPlus, tune: false}
  - model: SASRec
    config: {learner: adamw, train_batch_size: 2048, stopping_step: 3}
    learning_rate: 0.002
    weight_decay: 0.1
    hidden_dropout_prob: 0.5
    space:
      learning_rate: {low: 0.001, high: 0.003, log: true}
      hidden_dropout_prob: {low: 0.2, high: 0.6}
  - OwnFrequent
  - OwnRecent
  - Transitions
  - Trending
