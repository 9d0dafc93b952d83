# The trials are few, so the spaces are narrow, and the first trial takes the entry's own values.
# See docs/baselines.md.
title: Tuned baselines
datasets: [lastfm, beauty, sports, ml-1m]
seeds: [42]
tune: 3
models:
  - &sasrec
    model: SASRec
    datasets: beauty
    config: {learner: adamw, train_batch_size: 2048, eval_step: 2, stopping_step: 3}
    hidden_size: 128
    learning_rate: 0.001
    weight_decay: 0.4
    hidden_dropout_prob: 0.5
    space:
      learning_rate: {low: 0.0008, high: 0.002, log: true}
      weight_decay: {low: 0.3, high: 2.0, log: true}
      hidden_dropout_prob: {low: 0.4, high: 0.6}
  - {<<: *sasrec, datasets: sports, weight_decay: 1.0}
  - <<: *sasrec
    datasets: lastfm
    config: &lastfm {learner: adamw, train_batch_size: 512, stopping_step: 10}
    hidden_size: 64
    weight_decay: 0.1
    space:
      learning_rate: {low: 0.0008, high: 0.0015, log: true}
      weight_decay: {low: 0.03, high: 0.5, log: true}
      hidden_dropout_prob: {low: 0.4, high: 0.6}
  - <<: *sasrec
    datasets: ml-1m
    config:
      {learner: adamw, train_batch_size: 2048, stopping_step: 3, MAX_ITEM_LIST_LENGTH: 100}
    hidden_size: 64
    inner_size: 64
    n_heads: 1
    learning_rate: 0.0015  # at 0.004 it learns no more than popularity
    weight_decay: 0.05
    hidden_dropout_prob: 0.1
    attn_dropout_prob: 0.1
    space:
      learning_rate: {low: 0.001, high: 0.002, log: true}
      weight_decay: {low: 0.01, high: 0.1, log: true}
      hidden_dropout_prob: {low: 0.05, high: 0.2}

  - &gru4rec
    model: GRU4Rec
    datasets: [beauty, sports]
    config: {learner: adamw, train_batch_size: 1024, eval_step: 2, stopping_step: 3}
    learning_rate: 0.005
    weight_decay: 0.3
    dropout_prob: 0.6
    space:
      learning_rate: {low: 0.003, high: 0.01, log: true}
      weight_decay: {low: 0.05, high: 0.5, log: true}
      dropout_prob: {low: 0.4, high: 0.7}
  - {<<: *gru4rec, datasets: lastfm, config: *lastfm}
  - {model: GRU4Rec, datasets: ml-1m}  # RecBole's defaults beat a higher learning rate here

  - model: PCTM
    datasets: [beauty, sports]
    space:
      prior_strength: {low: 3000.0, high: 30000.0, log: true}
      popularity_weight: {low: -0.06, high: 0.04}
      history_decay: {low: 0.6, high: 0.85}
  - model: PCTM
    datasets: lastfm
    prior_strength: 1000.0
    popularity_weight: -0.1
    history_decay: 0.8
    space:
      prior_strength: {low: 300.0, high: 3000.0, log: true}
      popularity_weight: {low: -0.3, high: 0.0}
      history_decay: {low: 0.6, high: 0.85}
  - model: PCTM
    datasets: ml-1m
    prior_strength: 150.0
    popularity_weight: -0.4
    space:
      prior_strength: {low: 50.0, high: 500.0, log: true}
      popularity_weight: {low: -0.45, high: -0.2}
      history_decay: {low: 0.5, high: 0.75}
