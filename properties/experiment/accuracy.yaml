title: Accuracy on the four benchmarks
datasets: [beauty, sports, lastfm, ml-1m]
seeds: [42]
models:
  - {model: WPGRecPlus, seeds: [42, 43, 44]}
  - WPGRec
  - ItemKNN
  - Pop
  # WPGRecPlus with one change, validated only after its last epoch.
  - {name: no lag graphs, model: WPGRecPlus, datasets: [beauty], eval_step: 12, lag_neighbours: 0}
  - {name: no wavelet, model: WPGRecPlus, datasets: [beauty], eval_step: 12, use_wavelet: false}
  - {name: with the gate, model: WPGRecPlus, datasets: [beauty], eval_step: 12, use_gate: true}
  - {name: with the Chebyshev graph, model: WPGRecPlus, datasets: [beauty], eval_step: 12, use_graph: true}
published:
  - name: WPGRec
    source: Liu et al. 2026, arXiv:2604.21305, taken from a summary of the paper.
    figures:
      beauty: {hit@10: 0.1197, ndcg@10: 0.0742, hit@20: 0.1583, ndcg@20: 0.0813}
      sports: {hit@10: 0.0704, ndcg@10: 0.0401, hit@20: 0.0991, ndcg@20: 0.0439}
      lastfm: {hit@10: 0.0847, ndcg@10: 0.0532, hit@20: 0.1197, ndcg@20: 0.0642}
      ml-1m: {hit@10: 0.3542, ndcg@10: 0.2004, hit@20: 0.4397, ndcg@20: 0.2265}
