title: The paper's sweep of λ₁, the weight of the gate's regulariser
datasets: [beauty, sports, lastfm, ml-1m]
seeds: [42, 43, 44]
models:
  - {name: λ₁ = 1e-7, model: WPGRec, gate_reg_weight: 1.0e-7}
  - {name: λ₁ = 1e-6, model: WPGRec, gate_reg_weight: 1.0e-6}
  - {name: λ₁ = 1e-5, model: WPGRec, gate_reg_weight: 1.0e-5}
  - {name: λ₁ = 1e-4, model: WPGRec, gate_reg_weight: 1.0e-4}
  - {name: λ₁ = 1e-3, model: WPGRec, gate_reg_weight: 1.0e-3}
