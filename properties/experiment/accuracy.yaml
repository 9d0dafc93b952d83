# Our models with their default settings. Beauty and Sports need their tables of items.
title: Accuracy on the four benchmarks
datasets: [lastfm, beauty, sports, ml-1m]
models:
  - WPGRecPlus
  - {model: WPGRecPlus, name: WPGRecPlus with features, use_item_features: true, datasets: [beauty, sports]}
  - {model: WPGRecPlus, name: WPGRecPlus refitted, refit: true, eval_step: 0}
  - {model: WPGRec, datasets: lastfm}
  - {model: WPGRec, datasets: [beauty, sports, ml-1m], seeds: [42]}
  - {model: WPGRec, name: WPGRec refitted, refit: true, eval_step: 0, seeds: [42]}
  - {model: WPGRec, name: WPGRec as in its paper, config_files: paper, seeds: [42], datasets: [lastfm, beauty, sports]}
published:
  - name: WPGRec
    source: Liu et al. 2026, arXiv:2604.21305, taken from a summary of the paper.
    figures:
      beauty: {hit@10: 0.1197, ndcg@10: 0.0742, hit@20: 0.1583, ndcg@20: 0.0813}
      sports: {hit@10: 0.0704, ndcg@10: 0.0401, hit@20: 0.0991, ndcg@20: 0.0439}
      lastfm: {hit@10: 0.0847, ndcg@10: 0.0532, hit@20: 0.1197, ndcg@20: 0.0642}
      ml-1m: {hit@10: 0.3542, ndcg@10: 0.2004, hit@20: 0.4397, ndcg@20: 0.2265}
