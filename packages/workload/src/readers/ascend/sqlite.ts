// Reads an SQLite file, packed with gzip or not, without holding it in memory and without writing beside it.
import { copyFileSync, createWriteStream, existsSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Source } from '@hccl/files';
import { HcclError, messageOf, printable } from '@hccl/base';
import { bytesOfFile } from '../file-text.js';

const ROWS_PER_MEMORY_CHECK = 65_536;

export interface Tables {
  /** Empty if there is no such table. */
  columnsOf(table: string): string[];
  rows<Row>(sql: string): Iterable<Row>;
}

export async function readTables<T>(source: Source, path: string, read: (tables: Tables) => T): Promise<T> {
  const { Database } = createRequire(import.meta.url)('node-sqlite3-wasm') as typeof import('node-sqlite3-wasm');
  // The library makes its lock and its journal beside the file that it opens, even only to read it.
  const folder = mkdtempSync(join(tmpdir(), 'hccl-'));
  const own = join(folder, 'profile.db');
  let database: InstanceType<typeof Database> | undefined;
  function* rows<Row>(sql: string): Generator<Row> {
    const statement = database!.prepare(sql);
    let count = 0;
    try {
      for (const row of statement.iterate()) {
        if (++count % ROWS_PER_MEMORY_CHECK === 0) source.checkMemory();
        yield row as Row;
      }
    } finally {
      statement.finalize();
    }
  }
  try {
    if (path.endsWith('.gz')) await pipeline(bytesOfFile(source, path), createWriteStream(own));
    else symlinkSync(resolve(path), own);
    if (existsSync(`${path}-wal`)) copyFileSync(`${path}-wal`, `${own}-wal`);
    database = new Database(own, { readOnly: true });
    // Only so can the library read a file that a viewer has left with a write-ahead log.
    database.exec('PRAGMA locking_mode = EXCLUSIVE');
    const columnsOf = (table: string): string[] =>
      [...rows<{ name: string }>(`PRAGMA table_info(${table})`)].map(({ name }) => name);
    return read({ columnsOf, rows });
  } catch (error) {
    throw error instanceof HcclError ? error : source.refuse(`it cannot be read: ${printable(messageOf(error))}`);
  } finally {
    database?.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
