title: MovieLens 100K
datasets: [ml-100k]
seeds: [42, 43, 44]
# A short window and patience for all models, so that the slow ones get far on a CPU.
MAX_ITEM_LIST_LENGTH: 10
stopping_step: 5
models:
  - WPGRec
  # These four are too slow on a CPU for more seeds. Batches of 256 are the BSARec paper's.
  - {model: BSARec, seeds: [42], learning_rate: 0.002, time_limit: 210}
  - {model: SASRec, seeds: [42], train_batch_size: 256, learning_rate: 0.002, time_limit: 420}
  - {model: GRU4Rec, seeds: [42], train_batch_size: 256, learning_rate: 0.003, time_limit: 210}
  - {model: LightGCN, seeds: [42], learning_rate: 0.005}
  - EASE
  - ItemKNN
  - Pop
