# The paper's datasets and seeds, with the baselines that RecBole or this plugin has.
title: WPGRec against its baselines
datasets: [beauty, sports, lastfm, ml-1m]
seeds: [42, 43, 44]
models:
  - WPGRec
  - BSARec
  - {model: SASRec, train_batch_size: 256}
  - {model: BERT4Rec, train_batch_size: 256}
  - {model: FEARec, train_batch_size: 256}
  - {model: GRU4Rec, train_batch_size: 256}
  - {model: Caser, train_batch_size: 256}
  - LightGCN
  - SGL
published:
  - name: WPGRec
    source: Liu et al. 2026, arXiv:2604.21305, taken from a summary of the paper.
    figures:
      beauty: {hit@10: 0.1197, ndcg@10: 0.0742, hit@20: 0.1583, ndcg@20: 0.0813}
      sports: {hit@10: 0.0704, ndcg@10: 0.0401, hit@20: 0.0991, ndcg@20: 0.0439}
      lastfm: {hit@10: 0.0847, ndcg@10: 0.0532, hit@20: 0.1197, ndcg@20: 0.0642}
      ml-1m: {hit@10: 0.3542, ndcg@10: 0.2004, hit@20: 0.4397, ndcg@20: 0.2265}
  - name: DGRec
    source: as given by Liu et al. 2026.
    figures:
      beauty: {hit@10: 0.1085, ndcg@10: 0.0687}
      sports: {hit@10: 0.0643, ndcg@10: 0.0369}
      lastfm: {hit@10: 0.0785, ndcg@10: 0.0495}
      ml-1m: {hit@10: 0.3455, ndcg@10: 0.1976}
  - name: BSARec
    source: as given by Liu et al. 2026.
    figures:
      beauty: {hit@10: 0.0983, ndcg@10: 0.0595}
      sports: {hit@10: 0.0588, ndcg@10: 0.0335}
      lastfm: {hit@10: 0.0699, ndcg@10: 0.0417}
      ml-1m: {hit@10: 0.2784, ndcg@10: 0.1557}
