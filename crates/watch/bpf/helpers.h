// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The BPF helpers and macros that the tracer uses, so that building it needs clang and nothing else.
#pragma once
#include "types.h"

#define true 1
#define false 0
#define NULL ((void *)0)

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
// The verifier checks such a function once, and not for each way to reach it. It takes only numbers.
#define APART __attribute__((noinline))

// Stops clang from moving or merging a bounds check that the verifier has to see.
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

#define MAP_NUMBER(name, value) int (*name)[value]
#define MAP_TYPE(name, type) typeof(type) *name
enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PERCPU_HASH = 5, MAP_PERCPU_ARRAY = 6, MAP_LRU_HASH = 9, MAP_RINGBUF = 27, MAP_TASK_STORAGE = 29 };
enum { MAP_NO_PREALLOC = 1, UPDATE_IF_ABSENT = 1, STORAGE_CREATE = 1, RING_NO_WAKEUP = 1, RING_UNREAD_BYTES = 0 };

#define HAS_FIELD(field) __builtin_preserve_field_info(field, 2)
#define FIELD_OFFSET(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)
#define READ_BIT(pointer, field)                                                                   \
    (read_word((void *)(pointer) + __builtin_preserve_field_info((pointer)->field, 0))             \
         << __builtin_preserve_field_info((pointer)->field, 4) >> 63)
#define HAS_VALUE(type, name) __builtin_preserve_enum_value(*(type *)name, 0)
#define VALUE_OF(type, name) __builtin_preserve_enum_value(*(type *)name, 1)
#define TYPE_SIZE(type) __builtin_preserve_type_info(*(type *)0, 1)

// For pointers whose type the verifier has lost. A bad address reads as zero.
#define READ(pointer, field)                                                                       \
    ({                                                                                             \
        typeof((pointer)->field) value_;                                                           \
        probe_read_kernel(&value_, sizeof value_, &(pointer)->field);                              \
        value_;                                                                                    \
    })

// None of these is newer than Linux 5.15, whose last is number 175.
struct task_struct;
static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const map_delete)(void *map, const void *key) = (void *)3;
static u64 (*const now_ns)(void) = (void *)5;
static long (*const get_stack)(void *context, void *frames, u32 bytes, u64 flags) = (void *)67;
static long (*const probe_read_user)(void *to, u32 bytes, const void *from) = (void *)112;
static long (*const probe_read_kernel)(void *to, u32 bytes, const void *from) = (void *)113;
static long (*const probe_read_user_str)(void *to, u32 bytes, const void *from) = (void *)114;
static long (*const probe_read_kernel_str)(void *to, u32 bytes, const void *from) = (void *)115;
static long (*const ring_output)(void *ring, void *data, u64 bytes, u64 flags) = (void *)130;
static u64 (*const ring_query)(void *ring, u64 what) = (void *)134;
static long (*const get_task_stack)(struct task_struct *task, void *frames, u32 bytes, u64 flags) = (void *)141;
static void *(*const task_storage_get)(void *map, struct task_struct *task, void *value, u64 flags) = (void *)156;
static struct task_struct *(*const current_task)(void) = (void *)158;
static long (*const for_each_entry)(void *map, void *callback, void *context, u64 flags) = (void *)164;
static long (*const format)(char *to, u32 bytes, const char *pattern, u64 *values, u32 value_bytes) = (void *)165;
static void *(*const task_registers)(struct task_struct *task) = (void *)175;

// Loops are walks over this array, since `bpf_loop` takes Linux 5.17. Like it, a walk is verified once and
// not for each turn. A step must end the loop itself, by returning 1.
enum { MAX_TURNS = 1 << 16 };

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, MAX_TURNS);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u32);
} turns SECTION(".maps");

#define STEP(name, context) static long name(void *map_, const u32 *turn, void *value_, context)
#define REPEAT(step, context) for_each_entry(&turns, step, context, 0)

INLINE u64 read_word(const void *address) {
    u64 word;
    probe_read_kernel(&word, sizeof word, address);
    return word;
}
