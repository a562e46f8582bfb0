// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Finds a task's cgroup in a hierarchy of either version, from its `css_set`.
#pragma once
#include "kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node___tree { const char *name; u64 id; };
struct cgroup_root___tree { int hierarchy_id; };
struct cgroup_subsys_state___tree { struct cgroup_subsys_state___tree *parent; };
struct cgroup___tree { struct cgroup_subsys_state___tree self; struct kernfs_node___tree *kn; struct cgroup_root___tree *root; };
struct cgrp_cset_link___tree { struct cgroup___tree *cgrp; struct list_head cgrp_link; };
struct css_set___tree { struct list_head cgrp_links; };
#pragma clang attribute pop

enum { MAX_HIERARCHIES = 32, MAX_CGROUP_DEPTH = 32 };

// A cgroup starts with its own state, whose parent is that of the cgroup above.
INLINE struct cgroup___tree *cgroup_above(struct cgroup___tree *cgroup) {
    return (void *)READ(cgroup, self.parent);
}

INLINE struct list_head *hierarchies_of(void *cgroups) {
    return cgroups + FIELD_OFFSET(struct css_set___tree, cgrp_links);
}

INLINE struct cgroup___tree *cgroup_at(struct list_head *link) {
    struct cgrp_cset_link___tree *entry = (void *)link - FIELD_OFFSET(struct cgrp_cset_link___tree, cgrp_link);
    return READ(entry, cgrp);
}

// The cgroup of a set of them that is in one hierarchy.
APART u64 cgroup_in(u64 cgroups, u32 hierarchy) {
    struct list_head *first = hierarchies_of((void *)cgroups), *link = READ(first, next);
#pragma nounroll
    for (int step = 0; step < MAX_HIERARCHIES && link && link != first; step++, link = READ(link, next)) {
        struct cgroup___tree *cgroup = cgroup_at(link);
        if (READ(READ(cgroup, root), hierarchy_id) == hierarchy)
            return (u64)cgroup;
    }
    return 0;
}

// Whether it is the cgroup with this id, or lies below it.
APART int is_in_subtree(u64 cgroups, u32 hierarchy, u64 id) {
    struct cgroup___tree *cgroup = (void *)cgroup_in(cgroups, hierarchy);
#pragma nounroll
    for (int step = 0; step < MAX_CGROUP_DEPTH && cgroup; step++, cgroup = cgroup_above(cgroup))
        if (READ(READ(cgroup, kn), id) == id)
            return true;
    return false;
}
