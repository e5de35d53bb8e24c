#pragma once

// What each instruction of inline PTX does, written from NVIDIA's description. to_host.sed makes the calls.

namespace standin {

inline float from_bf16(unsigned short bits) { return bits_as<float>(unsigned{bits} << 16); }
inline float from_f16(unsigned short bits) { return gpu->from_f16(bits); }

/// A fragment of 8 rows or columns is dealt to the warp in order, a word each.
template <class Element>
void multiply(float* const (&sums)[4], const unsigned (&words)[6], const float (&before)[4], Element dot) {
  Posting own{};
  memcpy(own.words, words, sizeof(words));
  const Posting* warp = gpu->meet(0, ~0U, own);
  const unsigned lane = threadIdx.x % 32;
  for (unsigned sum = 0; sum < 4; ++sum) {
    double total = before[sum];
    for (unsigned word = 0; word < 8; ++word) {
      total += dot(warp[lane / 4 * 4 + word % 4].words[sum / 2 + word / 4 * 2],
                   warp[(lane % 4 * 2 + sum % 2) * 4 + word % 4].words[4 + word / 4]);
    }
    *sums[sum] = static_cast<float>(total);
  }
}

template <float (*kWiden)(unsigned short)>
double dot_of_halves(unsigned a, unsigned b) {
  return double{kWiden(a & 0xffff)} * kWiden(b & 0xffff) + double{kWiden(a >> 16)} * kWiden(b >> 16);
}

inline double dot_of_tf32(unsigned a, unsigned b) {
  return double{bits_as<float>(a & ~0x1fffU)} * bits_as<float>(b & ~0x1fffU);
}

inline void load_matrices(unsigned* const (&results)[4], unsigned row, bool transposes) {
  struct __align__(16) Row {
    unsigned words[4];
  };
  const Row loaded = *reinterpret_cast<const Row*>(gpu->shared + row);
  const Posting* warp = gpu->meet(0, ~0U, bits_as<Posting>(loaded));
  const unsigned lane = threadIdx.x % 32;
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto turned = [&](unsigned half) {
      return warp[8 * matrix + lane % 4 * 2 + half].words[lane / 8] >> lane / 4 % 2 * 16 & 0xffff;
    };
    *results[matrix] = transposes ? turned(0) | turned(1) << 16 : warp[8 * matrix + lane / 4].words[lane % 4];
  }
}

inline void start_copy(unsigned to, Word from, unsigned bytes, unsigned present) {
  if (to % bytes != 0 || (present != 0 && from % bytes != 0)) __builtin_trap();
  gpu->start_copy(gpu->shared + to, reinterpret_cast<const char*>(from), bytes, present);
}

}  // namespace standin

inline void ptx_cvt_f32_f16(float& result, unsigned short bits) { result = gpu->from_f16(bits); }
inline void ptx_cvt_rn_f16_f32(unsigned short& result, float value) { result = gpu->to_f16(value); }
inline void ptx_cvt_rn_f16x2_f32(unsigned& result, float high, float low) {
  result = unsigned{gpu->to_f16(high)} << 16 | gpu->to_f16(low);
}
inline void ptx_cvt_rn_bf16x2_f32(unsigned& result, float high, float low) {
  result = unsigned{gpu->to_bf16(high)} << 16 | gpu->to_bf16(low);
}
inline void ptx_cvt_rna_tf32_f32(unsigned& result, float value) {
  result = value == value ? (standin::bits_as<unsigned>(value) + 0x1000) & ~0x1fffU : 0x7fffe000;
}
inline void ptx_max_NaN_f32(float& result, float a, float b) { result = a > b || a != a ? a : b; }
inline void ptx_ex2_approx_f32(float& result, float x) { result = exp2f(x); }
inline void ptx_ex2_approx_ftz_f32(float& result, float x) { result = x < -126 ? 0 : exp2f(x); }

#define STANDIN_MULTIPLY(shape, type, dot)                                                                        \
  template <class Word>                                                                                           \
  void ptx_mma_sync_aligned_##shape##_row_col_f32_##type##_##type##_f32(                                          \
      float& d0, float& d1, float& d2, float& d3, Word a0, Word a1, Word a2, Word a3, Word b0, Word b1, float c0, \
      float c1, float c2, float c3) {                                                                             \
    standin::multiply({&d0, &d1, &d2, &d3}, {a0, a1, a2, a3, b0, b1}, {c0, c1, c2, c3}, dot);                     \
  }
STANDIN_MULTIPLY(m16n8k16, f16, standin::dot_of_halves<standin::from_f16>)
STANDIN_MULTIPLY(m16n8k16, bf16, standin::dot_of_halves<standin::from_bf16>)
STANDIN_MULTIPLY(m16n8k8, tf32, standin::dot_of_tf32)

inline void ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16(unsigned& a, unsigned& b, unsigned& c, unsigned& d,
                                                         unsigned row) {
  standin::load_matrices({&a, &b, &c, &d}, row, false);
}
inline void ptx_ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16(unsigned& a, unsigned& b, unsigned& c, unsigned& d,
                                                               unsigned row) {
  standin::load_matrices({&a, &b, &c, &d}, row, true);
}

#define ptx_cp_async_ca_shared_global standin::start_copy
#define ptx_cp_async_cg_shared_global standin::start_copy
#define ptx_cp_async_commit_group gpu->end_batch
#define ptx_cp_async_wait_group gpu->await_batches
