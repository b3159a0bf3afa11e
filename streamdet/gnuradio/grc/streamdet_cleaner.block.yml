id: streamdet_cleaner
label: streamdet Cleaner
category: '[streamdet]'
flags: [python]

parameters:
- id: type
  label: Type
  dtype: enum
  options: [complex, float]
  option_labels: [Complex, Float]
  hide: part
- id: channels
  label: Antennas (Vector Length)
  dtype: int
  default: '1'
  hide: ${ 'part' if channels == 1 else 'none' }

inputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ channels }

outputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ channels }

asserts:
- ${ 1 <= channels <= 64 }

templates:
  imports: |-
    from streamdet.gnuradio.cleaner import CleanerBlock
  make: CleanerBlock(is_complex=${type == 'complex'}, channels=${channels})

documentation: |-
  Replaces each impulse by the best estimate from its neighbours. Every other sample, and every
  tag, passes unchanged and keeps its place.

  Put it straight after the source, ahead of any filter or AGC, which would smear the impulses.

file_format: 1
