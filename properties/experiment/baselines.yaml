# On each dataset, every model gets the same number of trials. They are few, so the spaces are
# narrow, and the first trial takes the entry's own values. See docs/baselines.md.
title: Tuned baselines
datasets: [lastfm, beauty, sports, ml-1m]
seeds: [42]
tune: 3
models:
  - &sasrec
    model: SASRec
    datasets: beauty
    config: &sparse
      {learner: adamw, train_batch_size: 1024, eval_step: 2, stopping_step: 3}
    hidden_size: 128
    inner_size: 128
    n_layers: 1
    n_heads: 2
    learning_rate: 0.002
    weight_decay: 0.4
    hidden_dropout_prob: 0.6
    attn_dropout_prob: 0.3
    space:
      learning_rate: {low: 0.001, high: 0.003, log: true}
      weight_decay: {low: 0.15, high: 0.8, log: true}
      hidden_dropout_prob: {low: 0.5, high: 0.7}
  - &gru4rec
    model: GRU4Rec
    datasets: beauty
    config: *sparse
    learning_rate: 0.005
    weight_decay: 0.3
    dropout_prob: 0.6
    space:
      learning_rate: {low: 0.003, high: 0.01, log: true}
      weight_decay: {low: 0.05, high: 0.5, log: true}
      dropout_prob: {low: 0.4, high: 0.7}
  - model: PCTM
    datasets: beauty
    space:
      prior_strength: {low: 3000.0, high: 30000.0, log: true}
      popularity_weight: {low: -0.06, high: 0.04}
      history_decay: {low: 0.6, high: 0.85}
