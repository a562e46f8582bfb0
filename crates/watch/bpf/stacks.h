// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The stacks of reads and of sleeps. Each is sent once, and records then give its hash.
#pragma once
#include "state.h"

struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, KNOWN_STACKS);
    MAP_TYPE(key, u64);
    MAP_TYPE(value, u8);
} sent_stacks SECTION(".maps");

struct kernel_stack {
    u64 frames[KERNEL_FRAMES];
    char names[KERNEL_FRAMES][FRAME_NAME_BYTES];
};

struct read_stack {
    struct kernel_stack kernel;
    struct unwind_registers registers;
    u8 user_stack[USER_STACK_BYTES];
};

// The kernel names its own frames, which spares the loader a tenth of a second with /proc/kallsyms.
STEP(name_frame, struct kernel_stack **stack) {
    static const char pattern[] = "%ps";
    u64 index = *turn;
    OPAQUE(index);
    if (index >= KERNEL_FRAMES || !(*stack)->frames[index])
        return 1;
    format((*stack)->names[index], FRAME_NAME_BYTES, pattern, &(*stack)->frames[index], 8);
    return 0;
}

// The helpers that fill `frames` clear what they do not use.
INLINE u64 hash_frames(struct kernel_stack *stack, u64 hash) {
#pragma unroll
    for (int index = 0; index < KERNEL_FRAMES; index++)
        hash = (hash ^ stack->frames[index]) * 0x100000001b3;
    return hash;
}

INLINE void send_stack(struct long_record *record, u64 text_bytes) {
    struct kernel_stack *stack = (void *)record->text;
    u8 is_sent = true;
    REPEAT(name_frame, &stack);
    if (send_with_text(record, text_bytes))
        map_update(&sent_stacks, &record->head.offset, &is_sent, 0);
}

// Unwinding costs microseconds, so reads from one place in the program mostly reuse the last stack.
OUTLINE u32 stack_of_read(void *context, struct task *task) {
    enum { USES_OF_A_STACK = 256, SHORT_STACK_BYTES = 512 };
    struct task_struct *current = current_task();
    struct unwind_registers registers = unwind_registers(task_registers(current));
    u64 site = registers.instruction * 31 + registers.stack;
    if (site == task->stack_site && ++task->stack_uses < USES_OF_A_STACK)
        return task->stack_id;
    struct long_record *record = buffer(FOR_TRAFFIC);
    if (!record)
        return 0;
    struct read_stack *stack = (void *)record->text;
    long frame_bytes = get_stack(context, stack->kernel.frames, sizeof stack->kernel.frames, 0);
    u64 hash = hash_frames(&stack->kernel, site + current->tgid);
    // The loader gives even ids to the stacks of sleeps.
    u32 id = (hash ^ hash >> 32) | 1;
    task->stack_site = site;
    task->stack_uses = 0;
    task->stack_id = id;
    if (frame_bytes < 0 || map_lookup(&sent_stacks, &hash))
        return id;
    stack->registers = registers;
    record->head = (struct record){READ_STACK, .number = frame_bytes / 8, .task = current->pid, .offset = hash,
                                   .extra = id, .len = USER_STACK_BYTES};
    // Near the top of a stack there is less to copy.
    if (probe_read_user(stack->user_stack, USER_STACK_BYTES, (void *)registers.stack))
        record->head.len = probe_read_user(stack->user_stack, SHORT_STACK_BYTES, (void *)registers.stack) ? 0 : SHORT_STACK_BYTES;
    send_stack(record, sizeof *stack);
    return id;
}

// Returns the hash of the `frame_bytes` of frames at the start of a record's text, or 0 for none.
OUTLINE u64 stack_of_sleep(struct long_record *record, long frame_bytes) {
    u64 hash = hash_frames((void *)record->text, 0);
    if (frame_bytes <= 0)
        return 0;
    if (!map_lookup(&sent_stacks, &hash)) {
        record->head = (struct record){SLEEP_STACK, .number = frame_bytes / 8, .offset = hash};
        send_stack(record, sizeof(struct kernel_stack));
    }
    return hash;
}
