# Every setting's default, limits and meaning are in its schema, under src/dpi_cli/settings. These files choose a
# schema and say what differs from it. `dpi list NAME` prints both together.
defaults:
  - env: null
  - algo: null
  - variants: nominal
  - optional tuned: ${env}_${algo}
  - _self_
