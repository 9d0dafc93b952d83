# On Last.fm and Beauty, alpha, c, n_heads and the learning rate are its authors'. See docs/baselines.md.
title: BSARec
datasets: [lastfm, beauty, sports]
seeds: [42]
models:
  - {model: BSARec, datasets: lastfm, alpha: 0.9, c: 3}
  - &reviews
    model: BSARec
    datasets: beauty
    MAX_ITEM_LIST_LENGTH: 20
    learning_rate: 0.0005
    eval_step: 2
    stopping_step: 4
  - {<<: *reviews, datasets: sports, alpha: 0.3, n_heads: 4, learning_rate: 0.001}
