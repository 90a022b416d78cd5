/* Runs any exported model on files of raw numbers.

     qnn compile MODEL -o model.o
     cc run_model.c model.o -I. -pthread -lm -o run_model
     ./run_model THREADS SIZE... INPUT_FILE... OUTPUT_FILE...

   numpy's array.tofile writes such files, and numpy.fromfile reads them. */

#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void fail(const char *subject, const char *problem) {
  fprintf(stderr, "%s: %s\n", subject, problem);
  exit(1);
}

static void check(int status) {
  if (status != MODEL_OK)
    fail("model", model_status_message(status));
}

static void *allocate(const model_tensor *tensor, const int64_t *shape, size_t *bytes) {
  *bytes = (size_t)tensor->element_bytes;
  for (int axis = 0; axis < tensor->rank; ++axis)
    *bytes *= (size_t)shape[axis];
  void *buffer = malloc(*bytes + 1);
  if (!buffer)
    fail(tensor->name, "out of memory");
  return buffer;
}

static void print_usage(void) {
  fprintf(stderr, "usage: run_model THREADS");
  for (const char *const *size = model_size_names; *size; ++size)
    fprintf(stderr, " %s", *size);
  for (const model_tensor *input = model_inputs; input->name; ++input)
    fprintf(stderr, " <%s: %s %s>", input->name, input->dtype, input->shape);
  for (const model_tensor *output = model_outputs; output->name; ++output)
    fprintf(stderr, " <%s: %s %s>", output->name, output->dtype, output->shape);
  fprintf(stderr, "\n");
}

int main(int argc, char **argv) {
  if (argc != 2 + MODEL_SIZE_COUNT + MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT) {
    print_usage();
    return 2;
  }
  model_model *model;
  check(model_create(atoi(*++argv), &model));

  /* C has no empty arrays, hence the spare elements. */
  int64_t sizes[MODEL_SIZE_COUNT + 1] = {0}, shape[MODEL_MAX_RANK];
  void *inputs[MODEL_INPUT_COUNT + 1] = {0}, *outputs[MODEL_OUTPUT_COUNT + 1] = {0};
  size_t bytes, output_bytes[MODEL_OUTPUT_COUNT + 1];
  for (int i = 0; i < MODEL_SIZE_COUNT; ++i)
    sizes[i] = atoll(*++argv);

  for (int i = 0; i < MODEL_INPUT_COUNT; ++i) {
    check(model_input_shape(sizes, i, shape));
    inputs[i] = allocate(&model_inputs[i], shape, &bytes);
    FILE *file = fopen(*++argv, "rb");
    if (!file || fread(inputs[i], 1, bytes + 1, file) != bytes)
      fail(*argv, "is unreadable, or not the size of the input");
    fclose(file);
  }
  for (int i = 0; i < MODEL_OUTPUT_COUNT; ++i) {
    check(model_output_shape(sizes, i, shape));
    outputs[i] = allocate(&model_outputs[i], shape, &output_bytes[i]);
  }

  check(model_run(model, sizes, (const void *const *)inputs, outputs));

  for (int i = 0; i < MODEL_OUTPUT_COUNT; ++i) {
    FILE *file = fopen(*++argv, "wb");
    if (!file || fwrite(outputs[i], 1, output_bytes[i], file) != output_bytes[i] || fclose(file))
      fail(*argv, "cannot be written");
    free(outputs[i]);
  }
  for (int i = 0; i < MODEL_INPUT_COUNT; ++i)
    free(inputs[i]);
  model_destroy(model);
  return 0;
}
