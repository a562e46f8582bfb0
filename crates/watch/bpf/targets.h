// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Follows a bio to the file whose data it carries.
#pragma once
#include "kernel.h"

INLINE struct block_device *device_of(struct inode *inode) {
    struct super_block *filesystem = READ(inode, i_sb);
    return READ(filesystem, s_bdev);
}

INLINE struct kiocb *request_if_for(struct bio *bio, struct kiocb *request) {
    return request && device_of(inode_of(READ(request, ki_filp))) == READ(bio, bi_bdev) ? request : NULL;
}

// The request behind a direct bio of ext4, XFS and other users of iomap. Nothing says what a bio's
// private pointer is, or what lies around a bio, so either counts only if following it leads back to the
// bio's own device.
INLINE struct kiocb *direct_request_of(struct bio *bio) {
    struct iomap_dio *transfer = READ(bio, bi_private);
    if (transfer)
        return HAS_FIELD(transfer->iocb) ? request_if_for(bio, READ(transfer, iocb)) : NULL;
    struct iomap_dio_simple *simple = NULL;
    if (!HAS_FIELD(simple->iocb))
        return NULL;
    // Other bios lie in other slabs, where the same word may be a stale request's.
    if (READ(READ(bio, bi_pool), front_pad) != FIELD_OFFSET(struct iomap_dio_simple, bio))
        return NULL;
    simple = (void *)bio - FIELD_OFFSET(struct iomap_dio_simple, bio);
    struct kiocb *request = request_if_for(bio, READ(simple, iocb));
    return READ(READ(request, ki_filp), f_flags) & o_direct ? request : NULL;
}

// What a bio's data belongs to.
struct target {
    // For direct I/O.
    struct kiocb *request;
    // For the cache of a regular file or of a device.
    struct inode *inode;
    struct folio *folio;
    u64 offset;
    u32 type;
};

OUTLINE void find_target(struct target *target, struct bio *bio) {
    struct bio_vec *piece = (void *)READ(bio, bi_io_vec) + bio->bi_iter.bi_idx * TYPE_SIZE(struct bio_vec);
    struct page *page = READ(piece, bv_page);
    struct folio *folio = folio_of(page);
    struct address_space *mapping = mapping_of(folio);
    if (!mapping) {
        // fscrypt writes an encrypted copy of a page, which points to the page.
        struct page *plain = (void *)READ(page, private);
        struct address_space *encrypted = mapping_of(folio_of(plain));
        if (READ(READ(encrypted, host), i_flags) & S_ENCRYPTED) {
            page = plain;
            folio = folio_of(plain);
            mapping = encrypted;
        }
    }
    *target = (struct target){direct_request_of(bio), .folio = folio};
    // The low bits mark anonymous memory.
    if (target->request || (u64)mapping & 3)
        return;
    struct inode *inode = READ(mapping, host);
    u32 type = READ(inode, i_mode) & S_IFMT;
    bool is_on_device = device_of(inode) == READ(bio, bi_bdev) || magic_of(inode) == BTRFS_MAGIC;
    if (type != S_IFBLK && (type != S_IFREG || !is_on_device))
        return;
    u64 pages_in = ((u64)page - (u64)folio) / TYPE_SIZE(struct page);
    target->inode = inode;
    target->type = type;
    target->offset = ((index_of(folio) + pages_in) << page_shift) + READ(piece, bv_offset) + bytes_done(bio);
}

// Whether a write is one more copy of some data, as for the RAID1 and DUP of btrfs. It sends clones to all
// mirrors but one, and only the function that ends them tells them from the parts of a bio that it split.
// Linux 5.15 has no such function, but neither does it split a write from the cache.
OUTLINE bool is_mirror_copy(struct bio *bio, struct target *target) {
    static const char pattern[] = "%ps";
    char name[24] = {};
    if (!(bio->bi_flags & BIO_CLONED))
        return false;
    if (!HAS_FOLIOS)
        return target->inode;
    u64 end_io = (u64)READ(bio, bi_end_io);
    format(name, sizeof name, pattern, &end_io, sizeof end_io);
    return starts_with(name, "btrfs_cl", 8) && starts_with(name + 8, "one_writ", 8);
}
