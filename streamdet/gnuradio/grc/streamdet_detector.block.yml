id: streamdet_detector
label: streamdet Detector
category: '[streamdet]'
flags: [python]

parameters:
- id: type
  label: Type
  dtype: enum
  options: [complex, float]
  option_labels: [Complex, Float]
  hide: part
- id: symbols
  label: Symbols or Model File
  dtype: raw
- id: sps
  label: Samples per Symbol
  dtype: float
  default: '1'
- id: mark_delay
  label: Tag Marking Delay
  dtype: int
  default: '0'
- id: rate_hz
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: false_alarms
  label: False Alarms
  dtype: string
  default: 1/hour
- id: max_offset_hz
  label: Largest Carrier Offset (Hz)
  dtype: real
  default: '0'
- id: channels
  label: Antennas (Vector Length)
  dtype: int
  default: '1'
  hide: ${ 'part' if channels == 1 else 'none' }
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
- label: out
  domain: stream
  dtype: ${ type }
  vlen: ${ channels }
- label: corr
  domain: stream
  dtype: complex
  vlen: ${ channels }
  optional: true
- id: detections
  domain: message
  optional: true

asserts:
- ${ channels > 0 }
- ${ mark_delay >= 0 }

templates:
  imports: |-
    from streamdet.gnuradio.detector import DetectorBlock
  make: >-
    DetectorBlock(${symbols}, ${sps}, ${mark_delay}, is_complex=${type == 'complex'},
    channels=${channels}, rate_hz=${rate_hz}, false_alarms=${false_alarms} or None,
    max_offset_hz=${max_offset_hz}, **${more})

documentation: |-
  Finds a known waveform and tags it as Correlation Estimator does: corr_start, corr_est,
  phase_est, time_est and amp_est. The output is the input, one template length late.

  Symbols or Model File: the waveform at the stream's sample rate, or a path in quotes.
  For a signal by name, give None, and {'signal': 'ble'} as Other Options.
  False Alarms: such as 1/hour or 10/day. It replaces the threshold, and holds at any input level.
  Other Options: a dict, such as {'min_match': 0.8, 'envelope': True}.

file_format: 1
