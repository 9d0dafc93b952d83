# Lists judged as a whole, on the last 10 days of the log.
eval_args:
  split: {days: 10}
metrics: [Hit, NDCG, HitCount, Popularity, Diversity, Coverage, Congestion, Rating]
