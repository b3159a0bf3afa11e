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
- id: coherence
  label: Phase Holds For
  dtype: raw
  default: None
  hide: part
- id: channels
  label: Antennas (Vector Length)
  dtype: int
  default: '1'
  hide: ${ 'part' if channels == 1 else 'none' }
- id: corrected
  label: Bursts
  category: Bursts
  dtype: enum
  options: ['False', 'True']
  option_labels: [Raw, Corrected]
  hide: ${ 'none' if corrected == 'True' else 'part' }
- id: before
  label: Before the Waveform
  category: Bursts
  dtype: raw
  default: None
  hide: part
- id: after
  label: After the Waveform
  category: Bursts
  dtype: raw
  default: None
  hide: part
- id: symbol_rate_hz
  label: Symbol Rate
  category: Bursts
  dtype: real
  default: '0'
  hide: ${ 'part' if corrected == 'True' else 'all' }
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
- id: bursts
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
    max_offset_hz=${max_offset_hz}, coherence=${coherence},
    corrected=${corrected}, before=${before}, after=${after},
    symbol_rate_hz=${corrected} and ${symbol_rate_hz} or None, **${more})

documentation: |-
  Finds a known waveform and tags it as Correlation Estimator does: corr_start, corr_est,
  phase_est, time_est and amp_est. It adds freq_est, in radians per sample. The output is the
  input, one template length late.

  Symbols or Model File: the waveform at the stream's sample rate, or a path in quotes.
  For a signal by name, give None, and {'signal': 'ble'} as Other Options.
  False Alarms: such as 1/hour or 10/day. It replaces the threshold, and holds at any input level.
  Phase Holds For: samples, or a time such as '1ms'. A longer waveform is summed in pieces.
  Bursts: each one's samples leave the port "bursts" as a PDU. Corrected ones are repaired, at 0 Hz,
  filtered, and right in timing, phase and gain. With a Symbol Rate they hold one sample a symbol.
  Before, After: samples, or a time in quotes such as '2ms'. After may be 'end'.
  Other Options: a dict, such as {'min_match': 0.8, 'envelope': True}.

file_format: 1
