import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { ObjectFiles } from './object-files.js';
import { StorageService } from './storage.service.js';
import { StoredObject } from './stored-object.entity.js';

@Module({
  imports: [TypeOrmModule.forFeature([StoredObject])],
  providers: [ObjectFiles, StorageService],
  exports: [ObjectFiles, StorageService],
})
export class StorageModule {}
