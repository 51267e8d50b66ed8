// The integer dot products of CUDA, for an NVRTC that only declares them.
#pragma once

// Defines a product for packed words, and for the vectors that have the same bytes.
#define WARPFLEET_DOT_PRODUCT(name, instruction, Word, LeftVector, RightVector)          \
  inline __device__ Word name(Word left, Word right, Word sum) {                         \
    asm(instruction " %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));             \
    return sum;                                                                          \
  }                                                                                      \
  inline __device__ Word name(LeftVector left, RightVector right, Word sum) {            \
    return name(reinterpret_cast<Word &>(left), reinterpret_cast<Word &>(right), sum);   \
  }

WARPFLEET_DOT_PRODUCT(__dp4a, "dp4a.s32.s32", int, char4, char4)
WARPFLEET_DOT_PRODUCT(__dp4a, "dp4a.u32.u32", unsigned, uchar4, uchar4)
WARPFLEET_DOT_PRODUCT(__dp2a_lo, "dp2a.lo.s32.s32", int, short2, char4)
WARPFLEET_DOT_PRODUCT(__dp2a_lo, "dp2a.lo.u32.u32", unsigned, ushort2, uchar4)
WARPFLEET_DOT_PRODUCT(__dp2a_hi, "dp2a.hi.s32.s32", int, short2, char4)
WARPFLEET_DOT_PRODUCT(__dp2a_hi, "dp2a.hi.u32.u32", unsigned, ushort2, uchar4)

#undef WARPFLEET_DOT_PRODUCT
