title: Last.fm
datasets: [lastfm]
seeds: [42, 43, 44]
models:
  - WPGRec
  # These three are too slow on a CPU for more seeds. Batches of 256 are the BSARec paper's.
  - {model: BSARec, seeds: [42]}
  - {model: SASRec, seeds: [42], train_batch_size: 256}
  - {model: GRU4Rec, seeds: [42], train_batch_size: 256, learning_rate: 0.003, time_limit: 480}
  - {model: LightGCN, learning_rate: 0.005}
  - EASE
  - ItemKNN
  - Pop
published:
  - name: WPGRec
    source: Liu et al. 2026, arXiv:2604.21305, taken from a summary of the paper.
    figures:
      lastfm: {hit@10: 0.0847, ndcg@10: 0.0532, hit@20: 0.1197, ndcg@20: 0.0642}
  - name: BSARec
    source: Shin et al. 2024, arXiv:2312.10325.
    figures:
      lastfm: {hit@10: 0.0807, ndcg@10: 0.0435}
