// A SoapySDR device that follows a script: soapy:driver=scripted,script=LETTERS,clock=0|1
// Each read takes one letter: s gives 1,000 samples, o overflows and loses 500, j loses 500
// without a word, t times out, e fails. After the last letter every read times out. The place in
// the script outlives the device, as a radio's signal would.
// Sample n of channel c is (n, c + gain + 1000 ppm), with n counting lost samples too.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>
#include <chrono>
#include <cmath>
#include <complex>
#include <thread>

static size_t step = 0;
static long long position = 0;

class Scripted : public SoapySDR::Device {
    std::string script;
    bool clock;
    size_t channels = 0;
    double rate = 1e6, frequency = 100e6, gain[2] = {}, ppm[2] = {};

public:
    explicit Scripted(const SoapySDR::Kwargs &args)
        : script(args.at("script")), clock(args.at("clock") == "1") {}

    size_t getNumChannels(int) const override { return 2; }
    void setSampleRate(int, size_t, double hz) override { rate = 1e3 * std::round(hz / 1e3); }
    double getSampleRate(int, size_t) const override { return rate; }
    void setFrequency(int, size_t, double hz, const SoapySDR::Kwargs &) override { frequency = hz; }
    double getFrequency(int, size_t) const override { return frequency; }
    void setGain(int, size_t channel, double db) override { gain[channel] = db; }
    bool hasFrequencyCorrection(int, size_t) const override { return true; }
    void setFrequencyCorrection(int, size_t channel, double value) override { ppm[channel] = value; }

    SoapySDR::Stream *setupStream(int, const std::string &, const std::vector<size_t> &wanted,
                                  const SoapySDR::Kwargs &) override {
        channels = wanted.size();
        return reinterpret_cast<SoapySDR::Stream *>(this);
    }

    int readStream(SoapySDR::Stream *, void *const *buffers, size_t, int &flags, long long &time_ns,
                   long timeout_us) override {
        const char letter = step < script.size() ? script[step++] : 't';
        if (letter == 'e') return SOAPY_SDR_STREAM_ERROR;
        if (letter == 't') {
            std::this_thread::sleep_for(std::chrono::microseconds(timeout_us));
            return SOAPY_SDR_TIMEOUT;
        }
        if (letter != 's') position += 500;
        if (letter == 'o') return SOAPY_SDR_OVERFLOW;
        flags = clock ? SOAPY_SDR_HAS_TIME : 0;
        time_ns = std::llround(position * 1e9 / rate);
        for (size_t c = 0; c < channels; c++)
            for (int n = 0; n < 1000; n++)
                static_cast<std::complex<float> *>(buffers[c])[n] =
                    std::complex<float>(position + n, c + gain[c] + 1000 * ppm[c]);
        position += 1000;
        return 1000;
    }
};

static SoapySDR::KwargsList find(const SoapySDR::Kwargs &args) {
    return args.count("script") ? SoapySDR::KwargsList{args} : SoapySDR::KwargsList{};
}

static SoapySDR::Device *make(const SoapySDR::Kwargs &args) { return new Scripted(args); }

static SoapySDR::Registry registry("scripted", &find, &make, SOAPY_SDR_ABI_VERSION);
