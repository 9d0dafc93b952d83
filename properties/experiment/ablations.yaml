title: The paper's five ablations
datasets: [beauty, sports, lastfm, ml-1m]
seeds: [42, 43, 44]
models:
  - WPGRec
  - {name: no wavelet, model: WPGRec, use_wavelet: false, baseline: true}
  - {name: no graph, model: WPGRec, use_graph: false, baseline: true}
  - {name: no gate, model: WPGRec, use_gate: false, baseline: true}
  - {name: no attention, model: WPGRec, use_attention: false, baseline: true}
  - {name: no boundary, model: WPGRec, use_boundary: false, baseline: true}
