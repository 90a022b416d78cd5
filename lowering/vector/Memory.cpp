// The emitter's loads and stores. None touches memory outside the domain.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {

bool isShuffled(const Dim &stride, Type element) {
  constexpr int64_t mostBytes = 16, longestStride = 8;
  int64_t step = stride.valueOr(0);
  return step > 1 && step <= longestStride && step * byteWidth(element) <= mostBytes;
}

Value Emitter::laneMask(const Point &point) {
  Value count = point.count ? b.index(point.count) : point.dynamicCount;
  return b.less(counting(lanes, b.getI32Type()),
                splat(b.createOrFold<arith::IndexCastOp>(b.getI32Type(), count), lanes));
}

Value Emitter::lanePosition(const Point &point, int64_t lane) {
  return point.dynamicCount ? b.min(b.index(lane), b.add(point.dynamicCount, -1)) : b.index(lane);
}

Value Emitter::address(const Node &node, const Point &point) {
  Value sum = address(*node.access, point);
  for (auto [operand, step] : llvm::zip(node.operands, node.steps))
    if (Value position = value(operand, point); !isa<VectorType>(position.getType()))
      sum = b.add(sum, b.mul(position, step));
  return sum;
}

bool Emitter::isStreamed(const Access &access) const {
  return !nest->anchor && !nest->supplied && isa<BlockArgument>(access.buffer) && !access.base &&
         llvm::all_of(nest->liveLoops(0, nest->rank),
                      [&](int loop) { return access.strides[loop] != 0; });
}

Value Emitter::load(const Node *node, const Point &point) {
  // A CPU's own prefetcher stops at each page, which shows once a tensor has left the cache.
  constexpr int64_t bytesAhead = 12288;
  const Access &access = *node->access;
  Type stored = elementOf(access.buffer);
  Value first = address(*node, point), scattered;
  for (auto [operand, step] : llvm::zip(node->operands, node->steps)) {
    Value position = value(operand, point);
    if (!isa<VectorType>(position.getType()))
      continue;
    position = b.mul(position, splat(b.index(step), lanes));
    scattered = scattered ? b.add(scattered, position) : position;
  }

  Dim stride = vectorLoop < 0 ? 0 : access.strides[vectorLoop];
  auto type = VectorType::get(lanes, stored);
  int64_t count = point.count ? point.count : lanes;
  Value result;
  if (stride == 0 && !scattered) {
    result = memref::LoadOp::create(b, access.buffer, first);
  } else if (!scattered && !point.isPartial() && lanes > 1 && isShuffled(stride, stored)) {
    result = loadEvery(access.buffer, first, stride.value());
  } else if (stride != 1 || scattered) {
    // Separate loads beat the gather instructions of most CPUs.
    result = zeros(lanes, stored);
    for (int64_t lane = 0; lane < count; ++lane) {
      Value position = b.add(first, b.mul(lanePosition(point, lane), stride));
      if (scattered)
        position = b.add(position, Value(vector::ExtractOp::create(b, scattered, lane)));
      result = vector::InsertOp::create(b, memref::LoadOp::create(b, access.buffer, position),
                                        result, lane);
    }
  } else if (point.dynamicCount) {
    result = vector::MaskedLoadOp::create(b, type, access.buffer, first, laneMask(point),
                                          zeros(lanes, stored));
  } else {
    result = load(access.buffer, first, count);
    if (count * byteWidth(stored) >= cacheLine && isStreamed(access))
      prefetch(access.buffer, b.add(first, bytesAhead / byteWidth(stored)));
    // Not copies of the last lane: LLVM 22 has been seen to take that shuffle for a broadcast.
    if (count < lanes)
      result = shuffle(result, zeros(count, stored), lanes,
                       [&](int64_t lane) { return std::min(lane, count); });
  }
  return node->type == stored ? result
                              : Scalar(b, result).resize(node->type.getIntOrFloatBitWidth());
}

Value Emitter::loadEvery(Value buffer, Value first, int64_t stride) {
  // The last vector moves back to end with the last lane's element.
  int64_t lastStart = (lanes - 1) * (stride - 1),
          lastPart = llvm::divideCeilSigned(lastStart, lanes);
  auto parts = llvm::map_to_vector(llvm::seq(lastPart + 1), [&](int64_t number) {
    return load(buffer, b.add(first, std::min(number * lanes, lastStart)), lanes);
  });
  parts.resize(llvm::bit_ceil(parts.size()), parts.back());
  Value all = join(parts);
  return shuffle(all, all, lanes, [&](int64_t lane) {
    int64_t position = lane * stride;
    return position < lastPart * lanes ? position : lastPart * lanes + position - lastStart;
  });
}

Value Emitter::load(Value buffer, Value position, int64_t count) {
  return vector::LoadOp::create(b, VectorType::get(count, elementOf(buffer)), buffer, position);
}

Value Emitter::loadIndex(Value buffer, Value position) {
  return arith::IndexCastUIOp::create(b, b.getIndexType(),
                                      memref::LoadOp::create(b, buffer, position));
}

void Emitter::storeIndex(Value index, Value buffer, Value position) {
  memref::StoreOp::create(b, arith::IndexCastUIOp::create(b, elementOf(buffer), index), buffer,
                          position);
}

void Emitter::prefetch(Value buffer, Value position) {
  memref::PrefetchOp::create(b, buffer, position, /*isWrite=*/false, /*localityHint=*/2,
                             /*isDataCache=*/true);
}

Value Emitter::pointerTo(Value buffer, Value position) {
  Value start = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
  Value place = b.add(start, b.mul(position, byteWidth(elementOf(buffer))));
  return LLVM::IntToPtrOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                                  arith::IndexCastOp::create(b, b.getI64Type(), place), nullptr);
}

bool Emitter::storeInterleaved(const Store &result, ArrayRef<Point> points) {
  const Access &access = *result.access;
  const Point &first = points.front();
  if (vectorLoop < 0 || access.strides[vectorLoop] != static_cast<int64_t>(points.size()) ||
      result.value->type != elementOf(access.buffer) ||
      !isShuffled(access.strides[vectorLoop], result.value->type))
    return false;
  for (auto [number, point] : llvm::enumerate(points)) {
    Dim distance;
    for (auto [own, start, stride] : llvm::zip(point.at, first.at, access.strides)) {
      if (own.base != start.base)
        return false;
      distance = distance + stride * (own.offset - start.offset);
    }
    if (point.isPartial() || distance != static_cast<int64_t>(number))
      return false;
  }
  auto rows = llvm::map_to_vector(points, [&](const Point &p) { return vector(result.value, p); });
  vector::StoreOp::create(b, interleave(rows), access.buffer, address(access, first));
  return true;
}

void Emitter::storeAll(const Store &result, ArrayRef<Point> points) {
  const Access &access = *result.access;
  // A result for each row is the same at all of its points.
  if (llvm::all_of(points, [&](const Point &point) {
        return keyFor(&access, access.loops(), point, 0) ==
               keyFor(&access, access.loops(), points.front(), 0);
      }))
    points = points.take_front();
  if (points.empty() || storeInterleaved(result, points))
    return;
  Type type = result.value->type;
  int64_t most = (target.vectorBits > 256 ? 64 : 16) / lanes;
  bool mayJoin = type.isInteger(8) && vectorLoop >= 0 && access.strides[vectorLoop] == 1;
  auto follows = [&](int64_t count) {
    Point expected = points.front().moved(vectorLoop, count * lanes);
    return !points[count].isPartial() && keyFor(&access, access.loops(), points[count], 0) ==
                                             keyFor(&access, access.loops(), expected, 0);
  };
  while (!points.empty()) {
    int64_t count = 1;
    while (mayJoin && count < std::min(most, static_cast<int64_t>(points.size())) && follows(count))
      ++count;
    ArrayRef<Point> joined = points.take_front(llvm::bit_floor(static_cast<size_t>(count)));
    if (joined.size() == 1)
      store(result, joined.front());
    else
      vector::StoreOp::create(b,
                              join(llvm::map_to_vector(
                                  joined, [&](const Point &p) { return vector(result.value, p); })),
                              access.buffer, address(access, joined.front()));
    points = points.drop_front(joined.size());
  }
}

void Emitter::store(const Store &store, const Point &point) {
  const Access &access = *store.access;
  Dim stride = vectorLoop < 0 ? 0 : access.strides[vectorLoop];
  Value result = stride == 0 ? value(store.value, point) : vector(store.value, point);
  if (store.value->type != elementOf(access.buffer))
    result = Scalar(b, result).resize(8, /*isUnsigned=*/true);
  Value first = address(access, point);
  int64_t count = point.count ? point.count : lanes;
  if (!isa<VectorType>(result.getType())) {
    memref::StoreOp::create(b, result, access.buffer, first);
  } else if (stride != 1) {
    // Backwards, so that the last lane inside the domain overwrites those that share its position.
    for (int64_t lane = stride == 0 ? 0 : count - 1; lane >= 0; --lane)
      memref::StoreOp::create(b, vector::ExtractOp::create(b, result, lane), access.buffer,
                              b.add(first, b.mul(lanePosition(point, lane), stride)));
  } else if (point.dynamicCount) {
    vector::MaskedStoreOp::create(b, access.buffer, first, laneMask(point), result);
  } else {
    vector::StoreOp::create(b, slice(result, 0, count), access.buffer, first);
  }
}

} // namespace qnn
