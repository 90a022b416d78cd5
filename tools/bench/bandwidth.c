// Reads memory as fast as one core can, which takes several streams side by side.

#include <stddef.h>
#include <stdint.h>

typedef uint64_t Line __attribute__((vector_size(32), aligned(8)));

uint64_t read_all(const Line *lines, size_t bytes, size_t streams) {
  size_t length = bytes / sizeof(Line) / streams / 4 * 4;
  Line seen = {0};
  for (size_t i = 0; i < length; i += 4) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const Line *next = lines + stream * length + i;
      seen |= next[0] | next[1] | next[2] | next[3];
    }
  }
  return seen[0] | seen[1] | seen[2] | seen[3];
}
