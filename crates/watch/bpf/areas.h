// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Finds the file that is mapped at an address. `bpf_find_vma` takes Linux 5.17, fails while another thread
// maps something, and costs an interrupt in a fault. So the tree is read here without its lock, and the
// result is checked.
#pragma once
#include "kernel.h"

struct descent {
    u64 address;
    u64 node;
};

// Since Linux 6.1. A pointer to a node carries the node's type in its low byte. A node is its parent's
// address, then the last address of each child but the last, then the children. Unused limits are 0.
INLINE bool descend_maple_tree(struct descent *descent) {
    enum { LEAF = 1, WITH_GAPS = 3 };
    u64 type = descent->node >> 3 & 15, *limits = (u64 *)(descent->node & ~255ull) + 1;
    u64 count = type == WITH_GAPS ? 9 : 15, child = 0;
#pragma unroll
    for (u64 step = 8; step; step /= 2) {
        // Sign bits in place of comparisons leave the verifier one path.
        u64 limit = read_word(limits + child + step - 1) - 1;
        child += (((child + step - count - 1) & (limit - descent->address + 1) & ~limit) >> 63) * step;
    }
    descent->node = read_word(limits + count + child);
    return type == LEAF;
}

INLINE bool descend_red_black_tree(struct descent *descent) {
    struct rb_node *node = (void *)descent->node;
    struct vm_area_struct *area = (void *)node - FIELD_OFFSET(struct vm_area_struct, vm_rb);
    bool is_before = descent->address < READ(area, vm_start), is_after = descent->address >= READ(area, vm_end);
    descent->node = is_before ? (u64)READ(node, rb_left) : is_after ? (u64)READ(node, rb_right) : (u64)area;
    return !is_before && !is_after;
}

STEP(descend, struct descent *descent) {
    enum { MAX_HEIGHT = 48 };
    if (*turn >= MAX_HEIGHT || !descent->node)
        return 1;
    if (HAS_FIELD(((struct vm_area_struct *)0)->vm_rb))
        return descend_red_black_tree(descent);
    return descend_maple_tree(descent);
}

// The area of the current task that holds an address, or NULL.
OUTLINE struct vm_area_struct *area_at(u64 address) {
    struct mm_struct *memory = READ(current_task(), mm);
    struct descent descent = {address};
    if (HAS_FIELD(memory->mm_rb))
        descent.node = (u64)READ(memory, mm_rb.rb_node);
    else if (HAS_FIELD(memory->mm_mt))
        descent.node = (u64)READ(memory, mm_mt.ma_root);
    REPEAT(descend, &descent);
    struct vm_area_struct *area = (void *)descent.node;
    bool holds_it = READ(area, vm_mm) == memory && READ(area, vm_start) <= address && address < READ(area, vm_end);
    return holds_it ? area : NULL;
}

INLINE u64 offset_in_file(struct vm_area_struct *area, u64 address) {
    return (READ(area, vm_pgoff) << page_shift) + address - READ(area, vm_start);
}

// An area through which the current task maps a file: that at `address`, or the file's first. May be NULL.
INLINE struct vm_area_struct *area_of(struct address_space *mapping, u64 address) {
    struct vm_area_struct *area = area_at(address);
    if (READ(READ(area, vm_file), f_mapping) == mapping)
        return area;
    if (!HAS_FIELD(area->shared.rb) || !HAS_FIELD(mapping->i_mmap.rb_root))
        return NULL;
    area = (void *)READ(mapping, i_mmap.rb_root.rb_node) - FIELD_OFFSET(struct vm_area_struct, shared.rb);
    return READ(area, vm_mm) == READ(current_task(), mm) ? area : NULL;
}
