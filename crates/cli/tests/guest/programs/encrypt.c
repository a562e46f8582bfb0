// encrypt DIRECTORY: has fscrypt encrypt an empty directory, with a key that lasts until the unmount.
#include <fcntl.h>
#include <linux/fscrypt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

int main(int count, char **words) {
    int directory = open(words[1], O_RDONLY);
    struct fscrypt_add_key_arg *key = calloc(1, sizeof *key + FSCRYPT_MAX_KEY_SIZE);
    key->key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER;
    key->raw_size = FSCRYPT_MAX_KEY_SIZE;
    struct fscrypt_policy_v2 policy = {FSCRYPT_POLICY_V2, FSCRYPT_MODE_AES_256_XTS, FSCRYPT_MODE_AES_256_CTS};
    if (!ioctl(directory, FS_IOC_ADD_ENCRYPTION_KEY, key)) {
        memcpy(policy.master_key_identifier, key->key_spec.u.identifier, FSCRYPT_KEY_IDENTIFIER_SIZE);
        if (!ioctl(directory, FS_IOC_SET_ENCRYPTION_POLICY, &policy))
            return 0;
    }
    perror("encrypt");
    return 1;
}
