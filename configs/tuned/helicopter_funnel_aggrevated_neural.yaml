# @package _global_
# The helicopter needs a few hundredths of its controls' range, so it explores with less.
algo:
  entropy: -1.2
  final_entropy: -1.5
