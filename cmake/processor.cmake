# What differs from one kind of processor to another.

# Highway is to use the instructions that the compiler's options allow, and no others.
set(limpid_hwy_definitions HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)

set(limpid_is_x86 OFF)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(limpid_is_x86 ON)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND limpid_hwy_definitions
    # Under GCC, its NEON needs AES, which some boards lack, unless it cannot choose at run time.
    TOOLCHAIN_MISS_SYS_AUXV_H
    # The kernels keep vectors in arrays, so they need a fixed width, whatever -mcpu allows.
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()
