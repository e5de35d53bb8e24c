// cuBLASLt's matrix product, computed plainly in column-major order, with its rules for layouts and alignment enforced.

#include <cublasLt.h>

#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/tensor/scalar.hpp"
#include "tests/standin/library/memory.hpp"

namespace standin {
namespace {

using tjit::DType;
using tjit::Scalar;

struct Layout : Object {
  cudaDataType type = CUDA_R_32F;
  int64_t rows = 0, columns = 0, leading = 0;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation : Object {
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  cudaDataType scale = CUDA_R_32F;
  int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  CUdeviceptr bias = 0;
};

/// What the heuristic was promised. The algorithm that it gives holds a copy, and relies on all of it.
struct Promise {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

struct Preference : Object {
  Promise promise;
};

Handles<cublasLtHandle_t, Object> handles;
Handles<cublasLtMatrixLayout_t, Layout> layouts;
Handles<cublasLtMatmulDesc_t, Operation> operations;
Handles<cublasLtMatmulPreference_t, Preference> preferences;
thread_local CUresult last_result;

cublasStatus_t status_of(CUresult result) {
  last_result = result;
  return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t serve_blas(const std::function<void()>& body) { return status_of(serve(body)); }

template <class Value>
void assign(Value& attribute, const void* value, size_t bytes) {
  require(bytes == sizeof(Value), "an attribute has the wrong size");
  std::memcpy(&attribute, value, bytes);
}

DType dtype_of(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F: return DType::F16;
    case CUDA_R_16BF: return DType::BF16;
    case CUDA_R_32F: return DType::F32;
    case CUDA_R_64F: return DType::F64;
    default: throw Refusal{CUDA_ERROR_INVALID_VALUE, "the stand-in lacks this data type"};
  }
}

/// An operand after its transposition, if any. Strides are in bytes.
struct Matrix {
  DType dtype;
  int64_t batch, rows, columns;
  int64_t batch_stride, row_stride, column_stride;
  Reference memory;

  static Matrix of(cublasLtMatrixLayout_t handle, const void* pointer, bool is_transposed, int64_t alignment) {
    const auto layout = layouts.at(handle);
    const DType dtype = dtype_of(layout->type);
    const int64_t size = tjit::bytes_of(dtype);
    const int64_t leading = layout->leading * size;
    const int64_t batch_stride = layout->batch_stride * size;
    const auto address = reinterpret_cast<CUdeviceptr>(pointer);
    require(layout->rows > 0 && layout->columns > 0 && layout->batch > 0, "a matrix is empty");
    require(layout->leading >= layout->rows, "a leading dimension is less than the number of rows");
    require((address | leading | batch_stride) % alignment == 0,
            "a matrix is less aligned than the heuristic was told");

    const Reference memory(address,
                           (layout->batch - 1) * batch_stride + (layout->columns - 1) * leading + layout->rows * size);
    memory.require_reachable();
    if (is_transposed)
      return {dtype, layout->batch, layout->columns, layout->rows, batch_stride, leading, size, memory};
    return {dtype, layout->batch, layout->rows, layout->columns, batch_stride, size, leading, memory};
  }

  std::byte* element(CUstream stream, int64_t which, int64_t row, int64_t column) const {
    return memory.use(stream) + which * batch_stride + row * row_stride + column * column_stride;
  }

  double at(CUstream stream, int64_t which, int64_t row, int64_t column) const {
    Scalar value{dtype};
    std::memcpy(&value.bits, element(stream, which, row, column), tjit::bytes_of(dtype));
    return value.as_double();
  }
};

void multiply(const Matrix& a, const Matrix& b, const std::vector<Matrix>& addends, const Matrix& d, CUstream stream) {
  const int64_t depth = a.columns;
  std::vector<double> rows(a.rows * depth);
  std::vector<double> column(depth);
  for (int64_t which = 0; which < d.batch; ++which) {
    for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = a.at(stream, which, i / depth, i % depth);
    for (int64_t j = 0; j < d.columns; ++j) {
      for (int64_t k = 0; k < depth; ++k) column[k] = b.at(stream, which, k, j);
      for (int64_t i = 0; i < d.rows; ++i) {
        double sum = std::inner_product(column.begin(), column.end(), &rows[i * depth], 0.0);
        for (const Matrix& addend : addends) sum += addend.at(stream, which, i, j);
        const Scalar rounded = Scalar::from_double(d.dtype, sum);
        std::memcpy(d.element(stream, which, i, j), &rounded.bits, tjit::bytes_of(d.dtype));
      }
    }
  }
}

/// One value for each row of the result, as a matrix of the result's shape.
Matrix bias_of(const Operation& operation, const Matrix& d) {
  require(operation.epilogue == CUBLASLT_EPILOGUE_BIAS, "the stand-in lacks this epilogue");
  const int64_t size = tjit::bytes_of(d.dtype);
  const Reference memory(operation.bias, d.rows * size);
  memory.require_reachable();
  return {d.dtype, d.batch, d.rows, d.columns, 0, size, 0, memory};
}

void require_types(const Operation& operation, DType a, DType b, DType d) {
  require(a == b && (d == a || d == tjit::carrier_of(a)), "cuBLASLt has no product of these types");
  require(dtype_of(operation.scale) == tjit::carrier_of(a), "the scale has the wrong type");
  require(a == DType::F64 ? operation.compute == CUBLAS_COMPUTE_64F
                          : operation.compute == CUBLAS_COMPUTE_32F ||
                                (operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a == DType::F32),
          "the compute type does not suit the matrices");
}

double scale_at(const Operation& operation, const void* pointer) {
  return operation.scale == CUDA_R_64F ? *static_cast<const double*>(pointer) : *static_cast<const float*>(pointer);
}

}  // namespace
}  // namespace standin

using namespace standin;

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  const char* reason = nullptr;
  cuGetErrorString(last_result, &reason);
  return reason;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return serve_blas([&] { *handle = handles.add(std::make_shared<Object>()); });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return status_of(serve_release([&] { handles.release(handle); }));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return serve_blas([&] {
    const auto layout = std::make_shared<Layout>();
    layout->type = type;
    layout->rows = static_cast<int64_t>(rows);
    layout->columns = static_cast<int64_t>(columns);
    layout->leading = leading;
    *handle = layouts.add(layout);
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return status_of(serve_release([&] { layouts.release(layout); }));
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t which,
                                                const void* value, size_t bytes) {
  return serve_blas([&] {
    switch (Layout& layout = *layouts.at(handle); which) {
      case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return assign(layout.batch, value, bytes);
      case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return assign(layout.batch_stride, value, bytes);
      default: require(false, "the stand-in lacks this attribute");
    }
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return serve_blas([&] {
    const auto operation = std::make_shared<Operation>();
    operation->compute = compute;
    operation->scale = scale;
    *handle = operations.add(operation);
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return status_of(serve_release([&] { operations.release(operation); }));
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t which,
                                              const void* value, size_t bytes) {
  return serve_blas([&] {
    switch (Operation& operation = *operations.at(handle); which) {
      case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.transpose_a, value, bytes);
      case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.transpose_b, value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, bytes);
      case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, bytes);
      default: require(false, "the stand-in lacks this attribute");
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return serve_blas([&] { *preference = preferences.add(std::make_shared<Preference>()); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return status_of(serve_release([&] { preferences.release(preference); }));
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t which, const void* value,
                                                    size_t bytes) {
  return serve_blas([&] {
    switch (Promise& promise = preferences.at(handle)->promise; which) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(promise.workspace_bytes, value, bytes);
      case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(promise.reductions, value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(promise.alignments[0], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(promise.alignments[1], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(promise.alignments[2], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(promise.alignments[3], value, bytes);
      default: require(false, "the stand-in lacks this attribute");
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t /*operation*/,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  return serve_blas([&] {
    handles.in_context(handle);
    static_assert(sizeof(Promise) <= sizeof(results->algo));
    std::memcpy(&results->algo, &preferences.at(preference)->promise, sizeof(Promise));
    *found = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation_handle, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace_data, size_t workspace_bytes,
                              cudaStream_t stream) {
  return serve_blas([&] {
    handles.in_context(handle);
    Promise promise;
    std::memcpy(static_cast<void*>(&promise), algorithm, sizeof(promise));
    const Operation& operation = *operations.at(operation_handle);
    const Matrix a = Matrix::of(a_layout, a_data, operation.transpose_a != CUBLAS_OP_N, promise.alignments[0]);
    const Matrix b = Matrix::of(b_layout, b_data, operation.transpose_b != CUBLAS_OP_N, promise.alignments[1]);
    const Matrix c = Matrix::of(c_layout, c_data, false, promise.alignments[2]);
    const Matrix d = Matrix::of(d_layout, d_data, false, promise.alignments[3]);

    require_types(operation, a.dtype, b.dtype, d.dtype);
    require(a.rows == d.rows && b.columns == d.columns && a.columns == b.rows, "the matrices' shapes disagree");
    require(a.batch == d.batch && b.batch == d.batch, "the matrices' batch counts disagree");
    const double kept = scale_at(operation, beta);
    require(scale_at(operation, alpha) == 1 && (kept == 0 || kept == 1), "the stand-in does not scale");
    std::vector<Matrix> addends;
    if (kept == 1) addends.push_back(c);
    if (operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT) addends.push_back(bias_of(operation, d));
    require(d_data != a_data && d_data != b_data, "the result overwrites an operand");
    const auto workspace_address = reinterpret_cast<CUdeviceptr>(workspace_data);
    require(workspace_bytes >= promise.workspace_bytes && workspace_address % 256 == 0,
            "the workspace is smaller than the heuristic was told, or is not aligned to 256 bytes");

    enqueue(stream, [=, workspace = Reference(workspace_address, workspace_bytes)](CUstream running_on) {
      workspace.use(running_on);
      multiply(a, b, addends, d, running_on);
    });
  });
}
