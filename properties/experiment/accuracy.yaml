title: Accuracy on the four benchmarks
datasets: [beauty, sports, lastfm, ml-1m]
seeds: [42]
models:
  - {model: WPGRecPlus, seeds: &three [42, 43, 44]}
  - {model: WPGRec, seeds: *three}

  # To their early stop on Last.fm. Elsewhere that takes hours, so they get ten minutes, and settings
  # that make the most of them. Batches of 256 are the BSARec paper's.
  - {model: BSARec, datasets: lastfm}
  - model: BSARec
    datasets: beauty
    config: &limited
      {time_limit: 600, MAX_ITEM_LIST_LENGTH: 24, train_batch_size: 256, learning_rate: 0.002}
  - {model: BSARec, datasets: sports, config: *limited, alpha: 0.3}
  - {model: BSARec, datasets: ml-1m, config: *limited, alpha: 0.3, c: 9, hidden_dropout_prob: 0.1, attn_dropout_prob: 0.1}
  - {model: SASRec, datasets: lastfm, train_batch_size: 256}
  - {model: SASRec, datasets: [beauty, sports], config: *limited}
  - {model: SASRec, datasets: ml-1m, config: *limited, hidden_dropout_prob: 0.0, attn_dropout_prob: 0.0}
  - ItemKNN
  - Pop

  # The paper's five ablations, and its sweep of λ₁.
  - {<<: &ablated {model: WPGRec, datasets: [beauty, lastfm], seeds: *three}, name: "WPGRec, no wavelet", use_wavelet: false}
  - {<<: *ablated, name: "WPGRec, no graph", use_graph: false}
  - {<<: *ablated, name: "WPGRec, no gate", use_gate: false}
  - {<<: *ablated, name: "WPGRec, no attention", use_attention: false}
  - {<<: *ablated, name: "WPGRec, no boundary", use_boundary: false}
  - {<<: &once {model: WPGRec, datasets: ml-1m}, name: "WPGRec, no wavelet", use_wavelet: false}
  - {<<: *once, name: "WPGRec, no graph", use_graph: false}
  - {<<: *once, name: "WPGRec, no gate", use_gate: false}
  - {<<: *once, name: "WPGRec, no attention", use_attention: false}
  - {<<: *once, name: "WPGRec, no boundary", use_boundary: false}
  - {<<: &swept {model: WPGRec, datasets: lastfm, seeds: *three}, name: "WPGRec, λ₁ = 1e-7", gate_reg_weight: 1.0e-7}
  - {<<: *swept, name: "WPGRec, λ₁ = 1e-6", gate_reg_weight: 1.0e-6}
  - {<<: *swept, name: "WPGRec, λ₁ = 1e-4", gate_reg_weight: 1.0e-4}
  - {<<: *swept, name: "WPGRec, λ₁ = 1e-3", gate_reg_weight: 1.0e-3}

  # WPGRecPlus with one change, validated only after its last epoch.
  - {<<: &plus {model: WPGRecPlus, datasets: beauty, eval_step: 12}, name: no lag graphs, lag_neighbours: 0}
  - {<<: *plus, name: no raw items, raw_items: false}
  - {<<: *plus, name: no masked history, mask_history: false}
  - {<<: *plus, name: no label smoothing, label_smoothing: 0.0}
  - {<<: *plus, name: no query, attention_query: false}
  - {<<: *plus, name: no recency bias, recency_bias: false}
  - {<<: *plus, name: no band gains, band_gains: false}
  - {<<: *plus, name: no whole history, whole_history: false}
  - {<<: *plus, name: no feed-forward, feed_forward_ratio: 0}
  - {<<: *plus, name: no wavelet, use_wavelet: false}
  - {<<: *plus, name: with the gate, use_gate: true}

  # The same on a dense log, for its network alone after one epoch.
  - {<<: &short {model: WPGRecPlus, datasets: ml-1m, epochs: 1, lag_neighbours: 0}, name: one epoch}
  - {<<: *short, name: no raw items, raw_items: false}
  - {<<: *short, name: no masked history, mask_history: false}
  - {<<: *short, name: no query, attention_query: false}
  - {<<: *short, name: no recency bias, recency_bias: false}
  - {<<: *short, name: no band gains, band_gains: false}
  - {<<: *short, name: no whole history, whole_history: false}
  - {<<: *short, name: no feed-forward, feed_forward_ratio: 0}
  - {<<: *short, name: no wavelet, use_wavelet: false}
published:
  - name: WPGRec
    source: Liu et al. 2026, arXiv:2604.21305, taken from a summary of the paper.
    figures:
      beauty: {hit@10: 0.1197, ndcg@10: 0.0742, hit@20: 0.1583, ndcg@20: 0.0813}
      sports: {hit@10: 0.0704, ndcg@10: 0.0401, hit@20: 0.0991, ndcg@20: 0.0439}
      lastfm: {hit@10: 0.0847, ndcg@10: 0.0532, hit@20: 0.1197, ndcg@20: 0.0642}
      ml-1m: {hit@10: 0.3542, ndcg@10: 0.2004, hit@20: 0.4397, ndcg@20: 0.2265}
  - name: BSARec
    source: as given by Liu et al. 2026.
    figures:
      beauty: {hit@10: 0.0983, ndcg@10: 0.0595}
      sports: {hit@10: 0.0588, ndcg@10: 0.0335}
      lastfm: {hit@10: 0.0699, ndcg@10: 0.0417}
      ml-1m: {hit@10: 0.2784, ndcg@10: 0.1557}
