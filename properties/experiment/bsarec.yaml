# alpha, c and n_heads are those that its authors tuned on each dataset. See docs/baselines.md.
title: BSARec
datasets: [lastfm, beauty, sports]
seeds: [42]
models:
  - {model: BSARec, datasets: lastfm, alpha: 0.9, c: 3}
  - &reviews
    model: BSARec
    datasets: beauty
    MAX_ITEM_LIST_LENGTH: 20
    eval_step: 2
    stopping_step: 3
  - {<<: *reviews, datasets: sports, alpha: 0.3, n_heads: 4}
