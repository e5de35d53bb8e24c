#include "backends/cuda/matmul.hpp"

#include <cublasLt.h>

#include <algorithm>
#include <bit>

#include "core/support/error.hpp"
#include "core/support/math.hpp"

namespace tjit::cuda {
namespace {

constexpr size_t kWorkspaceBytes = size_t{32} << 20;

struct Cublas {
  DynamicLibrary library = open_toolkit_library("cuBLASLt", fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR));

  TJIT_IMPORT(cublasLtCreate);
  TJIT_IMPORT(cublasLtDestroy);
  TJIT_IMPORT(cublasLtGetStatusString);
  TJIT_IMPORT(cublasLtMatmul);
  TJIT_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  TJIT_IMPORT(cublasLtMatmulDescCreate);
  TJIT_IMPORT(cublasLtMatmulDescDestroy);
  TJIT_IMPORT(cublasLtMatmulDescSetAttribute);
  TJIT_IMPORT(cublasLtMatmulPreferenceCreate);
  TJIT_IMPORT(cublasLtMatmulPreferenceDestroy);
  TJIT_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  TJIT_IMPORT(cublasLtMatrixLayoutCreate);
  TJIT_IMPORT(cublasLtMatrixLayoutDestroy);
  TJIT_IMPORT(cublasLtMatrixLayoutSetAttribute);
};

const Cublas& cublas() {
  static const Cublas functions;
  return functions;
}

void check_status(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = fmt::format("cuBLASLt failed: {}", cublas().cublasLtGetStatusString(status));
  if (status == CUBLAS_STATUS_INVALID_VALUE) bug(message);
  unavailable("{}; --opt=0 does without it", message);
}

/// One of cuBLASLt's objects. Its attributes are untyped, so each value must have exactly the documented size.
template <class Object, class Attribute>
class Descriptor {
 public:
  using Setter = cublasStatus_t (*)(Object*, Attribute, const void*, size_t);

  template <class Create, class... Arguments>
  Descriptor(Create create, cublasStatus_t (*destroy)(Object*), Setter setter, Arguments... arguments)
      : setter_(setter) {
    Object* object = nullptr;
    check_status(create(&object, arguments...));
    object_.reset(object, destroy);
  }

  Object* get() const { return object_.get(); }
  template <class Value>
  void set(Attribute attribute, std::type_identity_t<Value> value) const {
    check_status(setter_(get(), attribute, &value, sizeof(value)));
  }

 private:
  std::shared_ptr<Object> object_;
  Setter setter_;
};

using Layout = Descriptor<cublasLtMatrixLayoutOpaque_t, cublasLtMatrixLayoutAttribute_t>;
using Operation = Descriptor<cublasLtMatmulDescOpaque_t, cublasLtMatmulDescAttributes_t>;
using Preference = Descriptor<cublasLtMatmulPreferenceOpaque_t, cublasLtMatmulPreferenceAttributes_t>;

cudaDataType data_type_of(DType dtype) {
  switch (dtype) {
    case DType::F16: return CUDA_R_16F;
    case DType::BF16: return CUDA_R_16BF;
    case DType::F32: return CUDA_R_32F;
    case DType::F64: return CUDA_R_64F;
    default: bug("cuBLASLt was given a product of integers");
  }
}

/// A matrix as cuBLASLt sees it. Column-major storage makes a row-major matrix its own transpose, and the product is
/// computed as c' = b' @ a', so it is the matrices with contiguous columns that cuBLASLt has to transpose.
struct Operand {
  Layout layout;
  cublasOperation_t operation;
  void* address;
  uint32_t alignment;  ///< Of every row of every matrix in the batch, in bytes.
};

Operand operand_of(const plan::MatmulCall::Matrix& matrix, int64_t batch, int64_t rows, int64_t columns,
                   void* address) {
  // The stride of an axis of one element means nothing, but cuBLASLt checks it all the same.
  const bool is_row_major = matrix.column == 1 && (rows == 1 || matrix.row >= columns);
  const int64_t length = is_row_major ? columns : rows;
  const int64_t lines = is_row_major ? rows : columns;
  const int64_t stride = lines == 1 ? length : (is_row_major ? matrix.row : matrix.column);
  const int64_t batch_stride = batch == 1 ? 0 : matrix.batch;

  const Cublas& lt = cublas();
  const Layout layout(lt.cublasLtMatrixLayoutCreate, lt.cublasLtMatrixLayoutDestroy,
                      lt.cublasLtMatrixLayoutSetAttribute, data_type_of(matrix.dtype), length, lines, stride);
  layout.set<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
  layout.set<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);

  const uint64_t offsets = device_pointer(address) | (stride | batch_stride) * bytes_of(matrix.dtype) | 256U;
  return {layout, is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T, address, 1U << std::countr_zero(offsets)};
}

Operation operation_of(const plan::MatmulCall& call, const Operand& first, const Operand& second, void* bias) {
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  if (call.a.dtype == DType::F32 && call.allows_tf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  if (call.a.dtype == DType::F64) compute = CUBLAS_COMPUTE_64F;

  const Cublas& lt = cublas();
  Operation operation(lt.cublasLtMatmulDescCreate, lt.cublasLtMatmulDescDestroy, lt.cublasLtMatmulDescSetAttribute,
                      compute, data_type_of(carrier_of(call.a.dtype)));
  operation.set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, first.operation);
  operation.set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, second.operation);
  if (bias != nullptr) {
    operation.set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    operation.set<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
  return operation;
}

Preference preference_of(const Operand& first, const Operand& second, const Operand& result) {
  const Cublas& lt = cublas();
  Preference preference(lt.cublasLtMatmulPreferenceCreate, lt.cublasLtMatmulPreferenceDestroy,
                        lt.cublasLtMatmulPreferenceSetAttribute);
  preference.set<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  // The other ways to join the parts of a split sum round to the result's type, or depend on timing.
  preference.set<uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  preference.set<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, first.alignment);
  preference.set<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, second.alignment);
  preference.set<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result.alignment);
  preference.set<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result.alignment);
  return preference;
}

/// cuBLASLt may add all of a sum into one accumulator, so a long sum in f32 is cut into even pieces.
int64_t piece_length(const plan::MatmulCall& call) {
  constexpr int64_t kKeepsAlignment = 64;
  // n equal terms can err by n / 2^26 of their sum, and 1e-5 is allowed.
  constexpr int64_t kLongest = 640;
  if (call.a.dtype != DType::F32 || call.allows_tf32) return call.k;
  return round_up(ceil_div(call.k, ceil_div(call.k, kLongest)), kKeepsAlignment);
}

}  // namespace

void open_matmul_library() { cublas(); }

MatmulLibrary::MatmulLibrary(const Context& context, CUstream stream)
    : stream_(stream), workspace_(context.allocate(kWorkspaceBytes, driver::MemoryKind::Device)) {
  cublasLtHandle_t handle = nullptr;
  check_status(cublas().cublasLtCreate(&handle));
  handle_ = context.own(handle, cublas().cublasLtDestroy);
}

std::function<void()> MatmulLibrary::prepare(const plan::MatmulCall& call, std::span<void* const> addresses) const {
  if (call.batch > INT32_MAX) check_status(CUBLAS_STATUS_NOT_SUPPORTED);
  std::vector<std::function<void()>> pieces;
  for (int64_t start = 0, length = piece_length(call); start < call.k; start += length)
    pieces.push_back(prepare_piece(call, addresses, start, std::min(length, call.k - start)));
  return [pieces] {
    for (const auto& piece : pieces) piece();
  };
}

std::function<void()> MatmulLibrary::prepare_piece(const plan::MatmulCall& call, std::span<void* const> addresses,
                                                   int64_t start, int64_t length) const {
  const auto advanced = [&](void* address, int64_t stride) {
    return static_cast<std::byte*>(address) + start * stride * bytes_of(call.a.dtype);
  };
  const Operand first = operand_of(call.b, call.batch, length, call.n, advanced(addresses[1], call.b.row));
  const Operand second = operand_of(call.a, call.batch, call.m, length, advanced(addresses[0], call.a.column));
  const Operand result = operand_of(call.c, call.batch, call.m, call.n, addresses[2]);
  const Operation operation = operation_of(call, first, second, call.has_bias && start == 0 ? addresses[3] : nullptr);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_status(cublas().cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation.get(), first.layout.get(),
                                                       second.layout.get(), result.layout.get(), result.layout.get(),
                                                       preference_of(first, second, result).get(), 1, &best, &found));
  if (found == 0) check_status(CUBLAS_STATUS_NOT_SUPPORTED);

  // The low bytes of a Scalar's bits are its value as it lies in memory.
  const uint64_t one = Scalar::from_int(carrier_of(call.a.dtype), 1).bits;
  const uint64_t kept = start == 0 ? 0 : one;
  return [=, this] {
    check_status(cublas().cublasLtMatmul(handle_.get(), operation.get(), &one, first.address, first.layout.get(),
                                         second.address, second.layout.get(), &kept, result.address,
                                         result.layout.get(), result.address, result.layout.get(), &best.algo,
                                         workspace_.get(), kWorkspaceBytes, stream_));
  };
}

}  // namespace tjit::cuda
