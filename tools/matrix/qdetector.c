// liquid-dsp's qdetector takes one sample a call, so the loop has to be compiled too.
#include <complex.h>
#include <liquid/liquid.h>
#include <stddef.h>

static qdetector_cccf detector;

void create(float complex *template, int length, float reach) {
    if (detector) qdetector_cccf_destroy(detector);
    detector = qdetector_cccf_create(template, length);
    qdetector_cccf_set_threshold(detector, 0.9f);
    qdetector_cccf_set_range(detector, reach);
}

int count_detections(float complex *samples, int count) {
    int found = 0;
    for (int n = 0; n < count; n++) found += qdetector_cccf_execute(detector, samples[n]) != NULL;
    return found;
}
