# Amazon Beauty 2014, 5-core. Data and protocol only: no model's hyperparameters belong here.
load_col:
  inter: [user_id, item_id, timestamp]
MAX_ITEM_LIST_LENGTH: 50
