// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The integer types, apart from the helpers so that any C compiler can read record.h.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int s32;
typedef long long s64;
typedef _Bool bool;
