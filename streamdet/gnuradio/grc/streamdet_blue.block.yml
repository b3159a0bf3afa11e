id: streamdet_blue
label: streamdet BLUE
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
  default: '5'
- id: method
  label: Subspace From
  dtype: enum
  options: [template, rank, basis, projection]
  option_labels: [Known Waveform, Rank (Blind), Basis, Projection File]
- id: value
  label: Waveform, Rank, Basis or File
  dtype: raw
- id: coordinates
  label: Output
  dtype: enum
  options: ['False', 'True']
  option_labels: [Denoised Vectors, Subspace Coordinates]
- id: dimensions
  label: Coordinates (Vector Length)
  dtype: int
  default: '1'
  hide: ${ 'none' if coordinates == 'True' else 'all' }
- id: rate_hz
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: more
  label: Other Options
  dtype: raw
  default: '{}'
  hide: part

inputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ channels }

outputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ dimensions if coordinates == 'True' else channels }

asserts:
- ${ 2 <= channels <= 64 }

templates:
  imports: |-
    from streamdet.gnuradio.blue import BlueBlock
  make: >-
    BlueBlock(${channels}, is_complex=${type == 'complex'}, ${method}=${value},
    coordinates=${coordinates}, rate_hz=${rate_hz}, **${more})

documentation: |-
  Cancels interference on an antenna array. Each input vector gives one output vector, and tags
  keep their places. Put Streams to Vector ahead of it.

  Coordinates: the rank, the number of basis vectors, or the number of waveforms.
  Other Options: a dict, such as {'train': 16384, 'max_offset_hz': 5e3}.

file_format: 1
