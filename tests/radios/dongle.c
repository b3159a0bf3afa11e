// Stands in for librtlsdr under LD_PRELOAD, so that Debian's own rtl_tcp and SoapyRTLSDR run with
// no hardware. It is an R820T dongle that fills buffers in real time. In each sample, I is the
// buffer's number and Q the frequency in MHz when the buffer began, both modulo 256.
// Settings are printed to standard error as "dongle: NAME VALUE".
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile uint32_t frequency = 100000000, rate = 2048000;
static volatile int cancelled, ppm;

static int told(const char *name, long value) {
    fprintf(stderr, "dongle: %s %ld\n", name, value);
    return 0;
}

#define SETTING(name) \
    int rtlsdr_set_##name(void *device, int value) { return told(#name, value); }
SETTING(agc_mode) SETTING(bias_tee) SETTING(direct_sampling)
SETTING(offset_tuning) SETTING(testmode) SETTING(tuner_bandwidth) SETTING(tuner_gain)
SETTING(tuner_gain_mode)

uint32_t rtlsdr_get_device_count(void) { return 1; }
const char *rtlsdr_get_device_name(uint32_t index) { return "Generic RTL2832U"; }
int rtlsdr_get_index_by_serial(const char *serial) { return 0; }
int rtlsdr_get_tuner_type(void *device) { return 5; }
int rtlsdr_get_tuner_gain(void *device) { return 0; }
int rtlsdr_get_freq_correction(void *device) { return ppm; }
int rtlsdr_set_freq_correction(void *device, int value) { return told("ppm", ppm = value); }
uint32_t rtlsdr_get_center_freq(void *device) { return frequency; }
uint32_t rtlsdr_get_sample_rate(void *device) { return rate; }
int rtlsdr_reset_buffer(void *device) { return 0; }
int rtlsdr_close(void *device) { return 0; }

int rtlsdr_open(void **device, uint32_t index) {
    *device = (void *)&rate;
    return 0;
}

int rtlsdr_get_device_usb_strings(uint32_t index, char *maker, char *product, char *serial) {
    strcpy(maker, "Realtek");
    strcpy(product, "RTL2838UHIDIR");
    strcpy(serial, "00000001");
    return 0;
}

int rtlsdr_get_tuner_gains(void *device, int *gains) {
    for (int i = 0; gains && i < 29; i++) gains[i] = 496 * i / 28;
    return 29;
}

int rtlsdr_set_center_freq(void *device, uint32_t hz) {
    usleep(50000);  // the tuner is slow to reach over USB
    frequency = hz;
    return told("center_freq", hz);
}

int rtlsdr_set_sample_rate(void *device, uint32_t hz) {
    rate = hz;
    return told("sample_rate", hz);
}

int rtlsdr_cancel_async(void *device) {
    cancelled = 1;
    return 0;
}

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int rtlsdr_read_async(void *device, void (*deliver)(unsigned char *, uint32_t, void *),
                      void *context, uint32_t buffers, uint32_t length) {
    if (!length) length = 16 * 32 * 512;
    unsigned char *buffer = malloc(length);
    double due_s = now_s();
    cancelled = 0;  // the library ignores a cancellation that comes between two reads
    for (unsigned number = 0; !cancelled; number++) {
        const unsigned megahertz = frequency / 1000000;
        for (uint32_t i = 0; i < length; i++) buffer[i] = i % 2 ? megahertz : number;
        due_s += length / 2.0 / rate;
        while (now_s() < due_s) usleep(1000);
        deliver(buffer, length, context);
    }
    free(buffer);
    return 0;
}
