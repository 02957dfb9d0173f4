import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { StorageService } from './storage.service.js';
import { StoredObject } from './stored-object.entity.js';

@Module({
  imports: [TypeOrmModule.forFeature([StoredObject])],
  providers: [StorageService],
  exports: [StorageService],
})
export class StorageModule {}
