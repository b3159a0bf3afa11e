// A SoapySDR device that follows a script: soapy:driver=scripted,script=LETTERS,clock=0|1
// Each read takes one letter: s gives 1,000 samples, o overflows and loses 500, j loses 500
// without a word, c sets the clock an hour on and gives 1,000, t times out, e fails. After the last
// letter every read times out. The place in the script outlives the device, as a signal would.
// Sample n of channel c is (n, c + gain + 1000 ppm), with n counting lost samples too.
// With reductions=1 it has an SDRplay's two gains, and the gain is what they leave of their range.
// Like an SDRplay it ignores a frequency over 2 GHz. Like a Lime it has the stream argument
// alignPhase, which adds 0.5 to the imaginary part.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>
#include <chrono>
#include <cmath>
#include <complex>
#include <thread>

static size_t step = 0;
static long long position = 0, clock_offset_ns = 0;

class Scripted : public SoapySDR::Device {
    std::string script;
    bool clock, reductions, aligned = false;
    size_t channels = 0;
    double rate = 1e6, frequency = 100e6, gain[2] = {}, ppm[2] = {}, ifgr = 40, rfgr = 4;

public:
    explicit Scripted(const SoapySDR::Kwargs &args)
        : script(args.at("script")), clock(args.at("clock") == "1"),
          reductions(args.count("reductions")) {}

    size_t getNumChannels(int) const override { return 2; }
    void setSampleRate(int, size_t, double hz) override { rate = 1e3 * std::round(hz / 1e3); }
    double getSampleRate(int, size_t) const override { return rate; }
    void setFrequency(int, size_t, double hz, const SoapySDR::Kwargs &) override {
        if (hz <= 2e9) frequency = hz;
    }
    double getFrequency(int, size_t) const override { return frequency; }
    void setGain(int direction, size_t channel, double db) override {
        if (reductions) SoapySDR::Device::setGain(direction, channel, db);
        else gain[channel] = db;
    }
    void setGain(int, size_t channel, const std::string &name, double value) override {
        (name == "IFGR" ? ifgr : rfgr) = value;
        gain[channel] = 59 - ifgr + 9 - rfgr;
    }
    double getGain(int, size_t, const std::string &name) const override {
        return name == "IFGR" ? ifgr : rfgr;
    }
    std::vector<std::string> listGains(int, size_t) const override {
        return reductions ? std::vector<std::string>{"IFGR", "RFGR"} : std::vector<std::string>{};
    }
    SoapySDR::Range getGainRange(int, size_t, const std::string &name) const override {
        return name == "IFGR" ? SoapySDR::Range(20, 59) : SoapySDR::Range(0, 9);
    }
    SoapySDR::ArgInfoList getStreamArgsInfo(int, size_t) const override {
        SoapySDR::ArgInfo info;
        info.key = "alignPhase";
        return {info};
    }
    size_t getStreamMTU(SoapySDR::Stream *) const override { return 1000; }
    bool hasFrequencyCorrection(int, size_t) const override { return true; }
    void setFrequencyCorrection(int, size_t channel, double value) override { ppm[channel] = value; }

    SoapySDR::Stream *setupStream(int, const std::string &, const std::vector<size_t> &wanted,
                                  const SoapySDR::Kwargs &args) override {
        channels = wanted.size();
        aligned = args.count("alignPhase") && args.at("alignPhase") == "true";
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
        std::this_thread::sleep_for(std::chrono::duration<double>(1500 / rate));
        if (letter == 'c') clock_offset_ns += 3600'000'000'000;
        else if (letter != 's') position += 500;
        if (letter == 'o') return SOAPY_SDR_OVERFLOW;
        flags = clock ? SOAPY_SDR_HAS_TIME : 0;
        time_ns = std::llround(position * 1e9 / rate) + clock_offset_ns;
        for (size_t c = 0; c < channels; c++)
            for (int n = 0; n < 1000; n++)
                static_cast<std::complex<float> *>(buffers[c])[n] =
                    std::complex<float>(position + n, c + gain[c] + 1000 * ppm[c] + 0.5 * aligned);
        position += 1000;
        return 1000;
    }
};

static SoapySDR::KwargsList find(const SoapySDR::Kwargs &args) {
    return args.count("script") ? SoapySDR::KwargsList{args} : SoapySDR::KwargsList{};
}

static SoapySDR::Device *make(const SoapySDR::Kwargs &args) { return new Scripted(args); }

static SoapySDR::Registry registry("scripted", &find, &make, SOAPY_SDR_ABI_VERSION);
