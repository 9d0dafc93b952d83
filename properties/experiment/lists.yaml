# For the second protocol: add --config_files=ratio or --config_files=days.
title: Lists judged as a whole
datasets: [ml-100k]
seeds: [42]
MAX_ITEM_LIST_LENGTH: 10
stopping_step: 5
models: [WPGRec, EASE, ItemKNN, Pop]
