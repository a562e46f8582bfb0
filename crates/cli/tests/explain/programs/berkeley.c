// usage: berkeley commit | berkeley sync PUTS_FOR_EACH_SYNC
#include <db.h>
#include <stdlib.h>

int main(int count, char **words) {
    DB_ENV *environment = NULL;
    DB *database;
    int puts_a_sync = count > 2 ? atoi(words[2]) : 0;
    int flags = DB_CREATE | DB_INIT_LOG | DB_INIT_MPOOL | DB_INIT_TXN | DB_PRIVATE;
    if (!puts_a_sync && (db_env_create(&environment, 0) || environment->open(environment, ".", flags, 0))) return 1;
    if (db_create(&database, environment, 0)) return 1;
    flags = DB_CREATE | (environment ? DB_AUTO_COMMIT : 0);
    if (database->open(database, NULL, environment ? "logged.db" : "plain.db", NULL, DB_BTREE, flags, 0)) return 1;
    for (int number = 1; number <= 300; number++) {
        DBT item = {.data = &number, .size = sizeof number};
        if (database->put(database, NULL, &item, &item, 0)) return 1;
        if (puts_a_sync && number % puts_a_sync == 0 && database->sync(database, 0)) return 1;
    }
    return database->close(database, 0) || (environment && environment->close(environment, 0));
}
