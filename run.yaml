# Written by Linewarden. Settings go in params.yaml.
flags: {}
format: 1
stages:
  digits: []
  encoder: []
  finetune: []
  gan: []
  modern: []
  paper: []
  prepare: []
  score: {}
  transfer: []
