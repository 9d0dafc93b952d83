# Forward in time: each visit after a cut, from its user's history until then. See docs/protocol.md.
eval_args:
  split: {time: 0.9}         # the time of the 90% row, or a date such as 2024-03-01
refit: true                  # the tested model trains on every row before the cut
exclude_history: auto        # only where repeats are rare
metrics: [Hit, NDCG, Recall]
